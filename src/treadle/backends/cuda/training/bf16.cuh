#pragma once

#include <cuda_bf16.h>

#include "treadle/backends/cuda/strided.cuh"
#include "treadle/backends/cuda/training/bf16.h"

namespace treadle::cuda {

__device__ __forceinline__ uint32_t round_pair(float low, float high) {
  const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
  return *reinterpret_cast<const uint32_t*>(&pair);
}

/// `to` is aligned to 16 bytes.
__device__ __forceinline__ void write_eight(Bf16* to, const float (&values)[8]) {
  *reinterpret_cast<uint4*>(to) = make_uint4(round_pair(values[0], values[1]), round_pair(values[2], values[3]),
                                             round_pair(values[4], values[5]), round_pair(values[6], values[7]));
}

/// `from` is aligned to 16 bytes.
__device__ __forceinline__ void read_eight(float (&values)[8], const float* from) {
#pragma unroll
  for (int i = 0; i < 8; i += 4) {
    const float4 four = *reinterpret_cast<const float4*>(from + i);
    values[i] = four.x;
    values[i + 1] = four.y;
    values[i + 2] = four.z;
    values[i + 3] = four.w;
  }
}

}  // namespace treadle::cuda
