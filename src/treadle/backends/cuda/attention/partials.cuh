// Attention over a part of the keys, as warps leave it in shared memory and blocks in global memory. A row has
// ValueWidth weighted sums, then its top score and its total weight.
#pragma once

#include "treadle/backends/cuda/attention/rows.cuh"

namespace treadle::cuda {

/// Four columns of one row.
template <int ValueWidth>
struct Partial {
  static constexpr int row_floats = ValueWidth + 8;

  float4 mixed = {};
  float top = lowest_score;
  float total = 0;

  /// Joins `count` parts that lie `stride` floats apart, always in the same order.
  __device__ __forceinline__ static Partial merge(const float* parts, int stride, int count, int row, int column) {
    constexpr int together = 8;
    Partial sum;
#pragma unroll 1
    for (int first = 0; first < count; first += together) {
      float2 weights[together];
      float4 mixed[together];
      float top = sum.top;
#pragma unroll
      for (int i = 0; i < together; ++i) {
        const float* part = parts + min(first + i, count - 1) * stride + row * row_floats;
        weights[i] = *reinterpret_cast<const float2*>(part + ValueWidth);
        mixed[i] = *reinterpret_cast<const float4*>(part + column);
        top = fmaxf(top, weights[i].x);
      }
      Partial next = {.top = top};
      next.add(sum.mixed, sum.total, ptx::exp2(sum.top - top));
#pragma unroll
      for (int i = 0; i < together; ++i) {
        next.add(mixed[i], weights[i].y, first + i < count ? ptx::exp2(weights[i].x - top) : 0);
      }
      sum = next;
    }
    return sum;
  }

  __device__ __forceinline__ void add(const float4& x, float weight, float fade) {
    mixed = {mixed.x + x.x * fade, mixed.y + x.y * fade, mixed.z + x.z * fade, mixed.w + x.w * fade};
    total += weight * fade;
  }

  __device__ __forceinline__ void store(float* part, int row, int column) const {
    *reinterpret_cast<float4*>(part + row * row_floats + column) = mixed;
    if (column == 0) *reinterpret_cast<float2*>(part + row * row_floats + ValueWidth) = {top, total};
  }

  /// A warp leaves the first `rows` of its running softmax. With `Paired`, that has the even ones of each 16 columns
  /// before the odd.
  template <bool Paired = false, class Softmax>
  __device__ __forceinline__ static void store_warp(float* part, const Softmax& softmax, int rows) {
#pragma unroll
    for (int r = 0; r < Softmax::lane_rows; ++r) {
      const int row = 8 * r + threadIdx.x % warp_size / 4;
      const float2 weight = {softmax.top(r), softmax.total(r)};
      if (row >= rows) continue;
      auto* to = reinterpret_cast<float2*>(part + row * row_floats) + threadIdx.x % 4;
#pragma unroll
      for (int column = 0; column < ValueWidth; column += 16) {
        const float2 first = softmax.mixed(r, column);
        const float2 second = softmax.mixed(r, column + 8);
        if constexpr (Paired) {
          *reinterpret_cast<float4*>(to + threadIdx.x % 4 + column / 2) = {first.x, second.x, first.y, second.y};
        } else {
          to[column / 2] = first;
          to[column / 2 + 4] = second;
        }
      }
      to[ValueWidth / 2] = weight;
    }
  }
};

/// Whether this block is the last of `blocks` to call it, in which case it sees what the others wrote. The counter
/// returns to 0.
__device__ inline bool arrives_last(unsigned* counter, int blocks) {
  __syncthreads();
  return __syncthreads_or(threadIdx.x == 0 && ptx::count_arrival(counter, blocks) == blocks - 1) != 0;
}

}  // namespace treadle::cuda
