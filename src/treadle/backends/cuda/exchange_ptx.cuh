// How running blocks pass values to each other. tests/emulator has a twin.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "treadle/backends/cuda/launch.cuh"

namespace treadle::cuda::ptx {

inline constexpr int most_exchanging_blocks = 256;

/// Each word is read or written whole, past L1. They order nothing.
__device__ __forceinline__ void store_relaxed(uint32_t* address, uint32_t word) {
  asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(address), "r"(word) : "memory");
}
__device__ __forceinline__ uint32_t load_relaxed(const uint32_t* address) {
  uint32_t word = 0;
  asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(word) : "l"(address) : "memory");
  return word;
}
/// Of 16 aligned bytes.
__device__ __forceinline__ uint4 load_four_relaxed(const uint32_t* address) {
  uint4 words;
  asm volatile("ld.relaxed.gpu.global.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "l"(address)
               : "memory");
  return words;
}

/// Between two looks at what another block will write. A device needs no instruction for it.
__device__ __forceinline__ void yield_to_other_blocks() {}

}  // namespace treadle::cuda::ptx

namespace treadle::cuda {

/// For a grid whose blocks wait for each other. It has at most one for each multiprocessor, and each lets the next
/// kernel start only once it runs, so nothing on the stream can keep a block out. A cooperative launch would hold back
/// all blocks until the last has room.
template <class Parameter>
void launch_exchanging(void (*kernel)(Parameter), const LaunchShape& shape, const Stream& stream,
                       const Parameter& argument) {
  launch(kernel, shape, stream, argument);
}

}  // namespace treadle::cuda
