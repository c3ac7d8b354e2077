// The twin of src/treadle/backends/cuda/exchange_ptx.cuh. Only the blocks of a cluster run at once here.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "treadle/backends/cuda/launch.cuh"

namespace emulator {

/// Lets the next warp that can run do so.
void yield_to_other_warps();

}  // namespace emulator

namespace treadle::cuda::ptx {

inline constexpr int most_exchanging_blocks = emulator::most_cluster_blocks;

inline void store_relaxed(uint32_t* address, uint32_t word) { *address = word; }
inline uint32_t load_relaxed(const uint32_t* address) { return *address; }
inline uint4 load_four_relaxed(const uint32_t* address) {
  if (reinterpret_cast<uintptr_t>(address) % 16 != 0) emulator::fault("a misaligned load");
  return {address[0], address[1], address[2], address[3]};
}

inline void yield_to_other_blocks() { emulator::yield_to_other_warps(); }

}  // namespace treadle::cuda::ptx

namespace treadle::cuda {

template <class Parameter>
void launch_exchanging(void (*kernel)(Parameter), LaunchShape shape, const Stream& stream, const Parameter& argument) {
  shape.cluster = static_cast<int>(shape.grid.x);
  launch(kernel, shape, stream, argument);
}

}  // namespace treadle::cuda
