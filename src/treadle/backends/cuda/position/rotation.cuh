// RoPE, one value at a time, so that a warp holds 32 neighbouring values of a head whatever the pairing.
#pragma once

#include <cuda_runtime.h>

#include "treadle/backends/cuda/position/rotation.h"

namespace treadle::cuda {

/// The same direction between -pi and pi, where the hardware's sine is within 4e-7.
__device__ __forceinline__ float within_one_turn(float angle) {
  constexpr double turn = 6.283185307179586;
  constexpr auto high = static_cast<float>(turn);
  const float turns = rintf(angle * (1 / high));
  return fmaf(turns, static_cast<float>(high - turn), fmaf(turns, -high, angle));
}

/// A turned value is own * x[column] + other * x[column + partner].
struct Turn {
  int partner = 0;  // 0 for a value that is not turned, and then `other` must be left out: 0 would not remove a NaN
  float own = 1;
  float other = 0;

  // Without branches, so that the loads of several calls overlap.
  __device__ __forceinline__ static Turn of(const Rotation& rotation, int position, int column) {
    const bool turns = column < 2 * rotation.pairs;
    const bool second = rotation.interleaved ? (column & 1) != 0 : column >= rotation.pairs;
    const int distance = rotation.interleaved ? 1 : rotation.pairs;
    const int pair = rotation.interleaved ? column >> 1 : column - (second ? distance : 0);
    const float frequency = turns ? rotation.frequencies[pair] : 0;
    const float angle = within_one_turn(__fmul_rn(static_cast<float>(position), frequency));
    const float cosine = __cosf(angle) * rotation.scale;
    const float sine = __sinf(angle) * rotation.scale;
    return {turns ? (second ? -distance : distance) : 0, turns ? cosine : 1, second ? sine : -sine};
  }

  /// The two operands, where `x` points at the value.
  __device__ __forceinline__ float2 load(const float* x) const {
    return {__ldcg(x), partner != 0 ? __ldcg(x + partner) : 0};
  }
  __device__ __forceinline__ float apply(const float2& x) const { return fmaf(x.x, own, __fmul_rn(x.y, other)); }
};

}  // namespace treadle::cuda
