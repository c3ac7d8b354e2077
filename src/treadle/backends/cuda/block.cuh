// What the threads of a block do together. All of them call each function, and a block is whole warps.
#pragma once

#include "treadle/backends/cuda/ptx.cuh"
#include "treadle/backends/cuda/warp.cuh"

namespace treadle::cuda {

inline constexpr int most_threads = 1024;

/// Begins a kernel that was launched with overlap, but has nothing to do early: only its launch is hidden.
__device__ inline void follow_previous_kernel() {
  ptx::wait_for_previous_kernel();
  ptx::let_next_kernel_start();
}

struct Add {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Greatest {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a > b ? a : b;
  }
};

template <class T, class Combine>
__device__ T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int step = warp_size / 2; step > 0; step /= 2) value = combine(value, __shfl_xor_sync(all_lanes, value, step));
  return value;
}

/// Every thread gets the result. Combining with 0 must change nothing.
template <class T, class Combine>
__device__ T block_reduce(T value, Combine combine) {
  __shared__ T of_warps[most_threads / warp_size];
  value = warp_reduce(value, combine);
  if (blockDim.x == warp_size) return value;
  const unsigned lane = threadIdx.x % warp_size;
  __syncthreads();  // an earlier call may still be reading
  if (lane == 0) of_warps[threadIdx.x / warp_size] = value;
  __syncthreads();
  return warp_reduce(lane < blockDim.x / warp_size ? of_warps[lane] : T{}, combine);
}

template <class T>
__device__ T warp_running_sum(T value) {
#pragma unroll
  for (int step = 1; step < warp_size; step *= 2) {
    const T earlier = __shfl_up_sync(all_lanes, value, step);
    if (static_cast<int>(threadIdx.x % warp_size) >= step) value += earlier;
  }
  return value;
}

template <class T>
struct RunningSum {
  T through;  // this thread's value and all before it
  T total;
};

template <class T>
__device__ RunningSum<T> block_running_sum(T value) {
  __shared__ T of_warps[most_threads / warp_size];
  const unsigned lane = threadIdx.x % warp_size;
  const int warp = static_cast<int>(threadIdx.x / warp_size);
  value = warp_running_sum(value);
  __syncthreads();
  if (lane == warp_size - 1) of_warps[warp] = value;
  __syncthreads();
  const T warps = warp_running_sum(lane < blockDim.x / warp_size ? of_warps[lane] : T{});
  const T before = __shfl_sync(all_lanes, warps, warp > 0 ? warp - 1 : 0);
  return {.through = warp > 0 ? before + value : value, .total = __shfl_sync(all_lanes, warps, warp_size - 1)};
}

}  // namespace treadle::cuda
