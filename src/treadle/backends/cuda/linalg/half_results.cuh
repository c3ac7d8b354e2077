// From a lane's sums of a job to its results. The lane has four rows, 8 apart, and two neighbouring tokens of each 8.
#pragma once

#include "treadle/backends/cuda/linalg/half_pipeline.cuh"
#include "treadle/ops/elementwise/activation.h"

namespace treadle::cuda {

__device__ __forceinline__ int lane_first_token() { return threadIdx.x % 4 * 2; }

__device__ __forceinline__ int lane_first_row(int band, int warp, bool gated) {
  return (first_tile_of(band, gated) + (gated ? warp : 2 * warp)) * tile_rows + threadIdx.x % warp_size / 4;
}

/// Of the `rows` from a lane's first on, those in which it may have results.
constexpr int result_rows(int rows, bool gated) { return gated && rows > tile_rows ? tile_rows : rows; }

/// The sum of the lane's row number `row` and token number `token`.
template <int band_tokens>
__device__ __forceinline__ float& sum_at(HalfSums<band_tokens>& sums, int row, int token) {
  return sums[row / 2][token / 2 * 4 + row % 2 * 2 + token % 2];
}

/// How far that token is from the lane's first.
constexpr int token_distance(int token) { return token / 2 * 8 + token % 2; }

/// `scales` starts at the lane's first token.
template <int band_tokens>
__device__ __forceinline__ void apply_scales(const float* scales, HalfSums<band_tokens>& sums) {
#pragma unroll
  for (int token = 0; token < band_tokens / 4; ++token) {
    const float scale = scales[token_distance(token)];
#pragma unroll
    for (int row = 0; row < 4; ++row) sum_at<band_tokens>(sums, row, token) *= scale;
  }
}

/// `first` is the lane's first row of `rows`.
template <int band_tokens>
__device__ __forceinline__ void add_biases(const float* biases, const float* up_biases, bool gated, int first, int rows,
                                           HalfSums<band_tokens>& sums) {
  if (biases == nullptr && up_biases == nullptr) return;
#pragma unroll
  for (int row = 0; row < 4; ++row) {
    const float* own = gated && row >= 2 ? up_biases : biases;
    const float bias = own != nullptr ? own[min(first + 8 * (gated ? row % 2 : row), rows - 1)] : 0;
#pragma unroll
    for (int token = 0; token < band_tokens / 4; ++token) sum_at<band_tokens>(sums, row, token) += bias;
  }
}

/// Leaves the results in the first two rows. SiLU and GELU's tanh form are both x / (1 + 2^(a x + b x^3)).
template <int band_tokens>
__device__ __forceinline__ void apply_gates(Activation activation, HalfSums<band_tokens>& sums) {
  const bool silu = activation == Activation::silu;
  const float a = -1.442695041F * (silu ? 1 : 1.595769122F);
  const float b = silu ? 0 : a * 0.044715F;
#pragma unroll
  for (int i = 0; i < band_tokens / 2; ++i) {
    const float x = sums[0][i];
    sums[0][i] = __fdividef(x, 1 + ptx::exp2(x * fmaf(b * x, x, a))) * sums[1][i];
  }
}

/// Everything counts from the lane's first token and row.
struct HalfDestination {
  float* out = nullptr;
  const float* residual = nullptr;  // optional
  int token_step = 0;
  int tokens = 0;
  int rows = 0;

  template <int band_tokens>
  __device__ __forceinline__ void store(HalfSums<band_tokens>& sums) const {
    if (tokens <= 0 || rows <= 0) return;
    if (residual != nullptr) add_residuals<band_tokens>(sums);
#pragma unroll
    for (int token = 0; token < band_tokens / 4; ++token) {
      if (token_distance(token) >= tokens) break;
      float* own = out + token_distance(token) * token_step;
#pragma unroll
      for (int row = 0; row < 4; ++row) {
        if (8 * row < rows) own[8 * row] = sum_at<band_tokens>(sums, row, token);
      }
    }
  }

  /// No load has a condition, or only a few would be on their way at a time.
  template <int band_tokens>
  __device__ __forceinline__ void add_residuals(HalfSums<band_tokens>& sums) const {
    constexpr int batch = std::min(band_tokens, 64);
#pragma unroll
    for (int first = 0; first < band_tokens; first += batch) {
      float values[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i)
        values[i] = residual[min(token_distance((first + i) / 4), tokens - 1) * token_step + min(i % 4 * 8, rows - 1)];
      ptx::pin(values);
#pragma unroll
      for (int i = 0; i < batch; ++i) sum_at<band_tokens>(sums, i % 4, (first + i) / 4) += values[i];
    }
  }
};

}  // namespace treadle::cuda
