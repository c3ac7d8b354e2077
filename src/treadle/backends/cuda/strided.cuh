// The two skeletons of a primitive's kernel: a thread for each value, or a block for each line.
#pragma once

#include "treadle/backends/cuda/block.cuh"
#include "treadle/backends/cuda/launch.cuh"
#include "treadle/backends/cuda/strided.h"

namespace treadle::cuda {

__device__ inline int64_t offset_of(const Walk& walk, int64_t index) {
  int64_t offset = 0;
#pragma unroll 1
  for (int axis = 0; axis + 1 < walk.rank; ++axis) {
    const int64_t outer = index / walk.sizes[axis];
    offset += (index - outer * walk.sizes[axis]) * walk.strides[axis];
    index = outer;
  }
  return walk.rank == 0 ? 0 : offset + index * walk.strides[walk.rank - 1];
}

template <class T>
struct Values {
  Values(const Tensor& tensor, const Shape& shape) : first(data<T>(tensor)), walk(walk_values(tensor, shape)) {}

  __device__ T& operator[](int64_t index) const { return first[offset_of(walk, index)]; }

  T* first;
  Walk walk;
};

template <class T>
struct Line {
  __device__ T& operator[](int64_t index) const { return first[index * step]; }

  T* first;
  int64_t step;
};

/// A tensor's lines run along its last dimension.
template <class T>
struct Lines {
  explicit Lines(const Tensor& tensor)
      : first(data<T>(tensor)), walk(walk_outer(tensor)), length(tensor.size(-1)), step(tensor.strides().back()) {}

  __device__ Line<T> operator[](int64_t index) const { return {first + offset_of(walk, index), step}; }

  T* first;
  Walk walk;
  int64_t length;
  int64_t step;
};

template <class Work>
__global__ void for_each_value(const __grid_constant__ Work work, int64_t count) {
  follow_previous_kernel();
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index < count) work(index);
}

template <class Work>
__global__ void __launch_bounds__(most_threads) for_each_line(const __grid_constant__ Work work) {
  follow_previous_kernel();
  work(int64_t{blockIdx.x});
}

/// Calls `work(index)` in one thread for each index below `count`.
template <class Work>
void launch_values(const Stream& stream, int64_t count, const Work& work) {
  constexpr int64_t threads = 256;
  launch(for_each_value<Work>,
         {.grid = static_cast<unsigned>(divide_up(count, threads)), .block = threads, .overlap = true}, stream, work,
         count);
}

/// Calls `work(line)` in all threads of a block, which has about one for four values of `length`, in whole warps. So a
/// line's sums have one order, however many lines there are.
template <class Work>
void launch_lines(const Stream& stream, int64_t lines, int64_t length, const Work& work) {
  const int64_t warps = length / (4 * warp_size) + (length < 4 * warp_size ? 1 : 0);
  const auto threads = static_cast<unsigned>(warps * warp_size < most_threads ? warps * warp_size : most_threads);
  launch(for_each_line<Work>, {.grid = static_cast<unsigned>(lines), .block = threads, .overlap = true}, stream, work);
}

/// Whether `index` is from 0 to size - 1. If not, that is reported.
__device__ inline bool in_range(int32_t index, int64_t size, const Fault& fault) {
  if (index >= 0 && index < size) return true;
  report(fault, index, size);
  return false;
}

}  // namespace treadle::cuda
