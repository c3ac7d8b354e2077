// Reductions within a warp. Every lane calls them, and each gets the result.
#pragma once

#include <cuda_runtime.h>

namespace treadle::cuda {

inline constexpr int warp_size = 32;
inline constexpr unsigned all_lanes = ~0U;

/// Over each aligned group of `Lanes` neighbours.
template <int Lanes = warp_size, class T>
__device__ __forceinline__ T warp_sum(T value) {
#pragma unroll
  for (int step = Lanes / 2; step > 0; step /= 2) value += __shfl_xor_sync(all_lanes, value, step);
  return value;
}

template <int Lanes = warp_size>
__device__ __forceinline__ float warp_max(float value) {
#pragma unroll
  for (int step = Lanes / 2; step > 0; step /= 2) value = fmaxf(value, __shfl_xor_sync(all_lanes, value, step));
  return value;
}

}  // namespace treadle::cuda
