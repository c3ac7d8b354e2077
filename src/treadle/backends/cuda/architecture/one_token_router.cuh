// The first part of one_token_mixture.cu: the norm, and a block's logits.
#pragma once

#include "treadle/backends/cuda/architecture/one_token_mixture.h"
#include "treadle/backends/cuda/linalg/chunk.cuh"

namespace treadle::cuda {

inline constexpr int most_block_logits = 4;

/// A lane's share of a column, for any block format.
using BlockValues = ColumnValues<Form::small_block>;

/// Where those values lie in the column.
__device__ __forceinline__ int value_index(int i) {
  return threadIdx.x % warp_size / 4 * 32 + threadIdx.x % 4 * 4 + i / 4 * 16 + i % 4;
}

struct alignas(16) RouterSums {
  float2 parts[most_block_logits][mixture_warps];  // of a logit, and of the squares of x

  __device__ __forceinline__ float2 total(int index) const {
    float2 sum = {};
    for (const float2& part : parts[index]) sum = {sum.x + part.x, sum.y + part.y};
    return sum;
  }
};

/// Logits are dealt to the blocks in turn, and columns of x to the warps, of which each takes `own_columns`.
template <int own_columns>
class BlockRouter {
 public:
  /// Reads only weights. The warp's `scratch` takes those of its columns, for each logit.
  __device__ __forceinline__ BlockRouter(const RouterProduct& router, int blocks, float4* scratch)
      : router_(router),
        scratch_(scratch + threadIdx.x % warp_size),
        count_(divide_up<int>(router.count - blockIdx.x, blocks)) {
    const ProductInput& input = router.input;
#pragma unroll
    for (int i = 0; i < own_columns; ++i) {
      norm_[i] = input.norm_weight != nullptr ? BlockValues::load(input.norm_weight, input.width, column(i))
                                              : BlockValues{{1, 1, 1, 1, 1, 1, 1, 1}};
    }
#pragma unroll 1
    for (int index = 0; index < count_ * own_columns; ++index) {
      with_unit(router.dtype, [&](auto unit) {
        if constexpr (holds_floats<decltype(unit)>)
          stage<decltype(unit)>(index, index / own_columns * blocks + blockIdx.x);
      });
    }
  }

  /// Leaves the warp's parts in `sums`. They and `x` still lack the norm's factor.
  __device__ __forceinline__ void multiply(RouterSums& sums, BlockValues (&x)[own_columns]) const {
    const ProductInput& input = router_.input;
    float squares = 0;
#pragma unroll
    for (int i = 0; i < own_columns; ++i) x[i] = BlockValues::load(input.x, input.width, column(i));
#pragma unroll
    for (int i = 0; i < own_columns * BlockValues::count; ++i) {
      float& value = x[i / BlockValues::count].values[i % BlockValues::count];
      squares = fmaf(value, value, squares);
      value *= norm_[i / BlockValues::count].values[i % BlockValues::count];
    }
    const float4* weights = scratch_;
#pragma unroll 1
    for (int index = 0; index == 0 || index < count_; ++index) {
      float dot = 0;
#pragma unroll
      for (int i = 0; i < 2 * own_columns && count_ > 0; ++i, weights += warp_size) {
        const float* four = x[i / 2].values + i % 2 * 4;
        dot += fmaf(weights->x, four[0], weights->y * four[1]) + fmaf(weights->z, four[2], weights->w * four[3]);
      }
      const float2 both = {warp_sum(dot), warp_sum(squares)};
      if (threadIdx.x % warp_size == 0) sums.parts[index][threadIdx.x / warp_size] = both;
    }
  }

 private:
  __device__ static int column(int index) { return index * mixture_warps + threadIdx.x / warp_size; }

  template <class Format>
  __device__ __forceinline__ void stage(int index, int row) const {
    constexpr int unit_values = column_values(Format::form);
    const int width = router_.input.width;
    const std::byte* tile = router_.units + row / tile_rows * divide_up(width, unit_values) * Format::bytes;
    const auto weight = [&](int i) {
      const unsigned k = min(column(index % own_columns) * 256 + value_index(i), width - 1);  // past it, x is 0
      return unit_value<Format>(tile + k / unit_values * Format::bytes, row & (tile_rows - 1), k % unit_values);
    };
    const float4 first = {weight(0), weight(1), weight(2), weight(3)};
    const float4 second = {weight(4), weight(5), weight(6), weight(7)};
    scratch_[2 * index * warp_size] = first;
    scratch_[(2 * index + 1) * warp_size] = second;
  }

  const RouterProduct& router_;
  float4* scratch_;  // the lane's
  int count_;        // of the block's logits
  BlockValues norm_[own_columns];
};

}  // namespace treadle::cuda
