// One token of a HalfInput, by a whole block.
#pragma once

#include <cuda_fp16.h>

#include <algorithm>

#include "treadle/backends/cuda/block.cuh"
#include "treadle/backends/cuda/linalg/half_product.h"

namespace treadle::cuda {

/// A thread keeps this many fours of values in registers. It reads those of a longer row again for each pass.
inline constexpr int held_quads = 4;

inline int half_row_threads(const HalfInput& halves) {
  return std::clamp(divide_up(halves.slab_count * slab_values / 4, held_quads * warp_size) * warp_size, warp_size,
                    most_threads);
}

/// Values `4 * index` on of a row, with zeros past its end.
struct Quad {
  float values[4] = {};

  Quad() = default;

  __device__ __forceinline__ Quad(const float* row, int width, int index) {
    if (4 * index + 4 <= width && reinterpret_cast<uintptr_t>(row) % 16 == 0) {
      const float4 four = reinterpret_cast<const float4*>(row)[index];
      values[0] = four.x;
      values[1] = four.y;
      values[2] = four.z;
      values[3] = four.w;
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (4 * index + i < width) values[i] = row[4 * index + i];
      }
    }
  }
};

/// `normed` says whether the input has a norm. Construct it before the wait for the previous kernel.
template <bool normed>
class HalfRow {
 public:
  __device__ __forceinline__ HalfRow(const ProductInput& input, const HalfInput& halves)
      : input_(input), halves_(halves) {
    if constexpr (normed) {
#pragma unroll
      for (int i = 0; i < held_quads; ++i) {
        if (4 * index_of(i) < input.width) ptx::prefetch(input.norm_weight + 4 * index_of(i));
      }
    }
  }

  /// Reads a row, and returns the scale that `write` takes out of it.
  __device__ __forceinline__ float read(const float* row) {
    row_ = row;
#pragma unroll
    for (int i = 0; i < held_quads; ++i) held_[i] = Quad(row, input_.width, index_of(i));
    if constexpr (normed) apply_norm();
    float top = 0;  // a NaN needs no scale: it stays one
    for_each_quad<normed>([&](const Quad& quad, int /*index*/) {
      for (const float value : quad.values) top = fmaxf(top, fabsf(value));
    });
    const uint32_t exponent = max(__float_as_uint(block_reduce(top, Greatest())) >> 23, 15U) - 14;
    inverse_ = __uint_as_float((254 - exponent) << 23);
    return __uint_as_float(exponent << 23);
  }

  /// As `place` of `places` tokens. `phase` is its distance from the first token of a job, or that modulo 8.
  __device__ __forceinline__ void write(int place, int places, int phase) const {
    for_each_quad<normed>([&](const Quad& quad, int index) {
      const auto pair = [&](int first, int second) {
        const __half2 both = __floats2half2_rn(quad.values[first] * inverse_, quad.values[second] * inverse_);
        return reinterpret_cast<const uint32_t&>(both);
      };
      uint2 words = {pair(0, 1), pair(2, 3)};
      int eighth = index % 16;  // of 8 bytes, in the slab
      if (halves_.order == HalfOrder::interleaved) {
        const bool odd = index % 2 != 0;
        const uint32_t other = __shfl_xor_sync(all_lanes, odd ? pair(0, 2) : pair(1, 3), 1);
        words = odd ? uint2{other, pair(1, 3)} : uint2{pair(0, 2), other};
        eighth = eighth / 4 * 4 + index % 2 * 2 + index / 2 % 2;
      }
      if (index / 16 >= halves_.slab_count) return;
      std::byte* slab = halves_.slabs + (static_cast<int64_t>(index / 16) * places + place) * slab_bytes;
      reinterpret_cast<uint2*>(slab)[eighth ^ phase % 8 * 2] = words;
    });
  }

 private:
  __device__ __forceinline__ static int index_of(int turn) { return turn * blockDim.x + threadIdx.x; }

  /// All threads make the same number of calls.
  template <bool after_norm, class Use>
  __device__ __forceinline__ void for_each_quad(const Use& use) const {
#pragma unroll
    for (int i = 0; i < held_quads; ++i) use(held_[i], index_of(i));
#pragma unroll 1
    for (int i = held_quads; i * static_cast<int>(blockDim.x) < halves_.slab_count * 16; ++i) {
      Quad quad(row_, input_.width, index_of(i));
      if constexpr (after_norm) normalize(quad, Quad(input_.norm_weight, input_.width, index_of(i)), index_of(i));
      use(quad, index_of(i));
    }
  }

  template <class Term>
  __device__ __forceinline__ float mean_of(const Term& term) const {
    float sum = 0;
    for_each_quad<false>([&](const Quad& quad, int index) {
#pragma unroll
      for (int i = 0; i < 4; ++i) sum += 4 * index + i < input_.width ? term(quad.values[i]) : 0;
    });
    return block_reduce(sum, Add()) / input_.width;
  }

  __device__ __forceinline__ void apply_norm() {
    Quad weights[held_quads];
#pragma unroll
    for (int i = 0; i < held_quads; ++i) weights[i] = Quad(input_.norm_weight, input_.width, index_of(i));
    if (input_.centered) mean_ = mean_of([](float value) { return value; });
    factor_ = rsqrtf(mean_of([&](float value) { return (value - mean_) * (value - mean_); }) + input_.epsilon);
#pragma unroll
    for (int i = 0; i < held_quads; ++i) normalize(held_[i], weights[i], index_of(i));
  }

  __device__ __forceinline__ void normalize(Quad& quad, const Quad& weights, int index) const {
    const Quad biases = input_.norm_bias != nullptr ? Quad(input_.norm_bias, input_.width, index) : Quad();
#pragma unroll
    for (int i = 0; i < 4; ++i)
      quad.values[i] = fmaf((quad.values[i] - mean_) * factor_, weights.values[i], biases.values[i]);
  }

  const ProductInput& input_;
  const HalfInput& halves_;
  const float* row_ = nullptr;
  Quad held_[held_quads];
  float mean_ = 0;
  float factor_ = 1;
  float inverse_ = 1;
};

}  // namespace treadle::cuda
