// RoPE, one value at a time, so that a warp holds 32 neighbouring values of a head whatever the pairing.
#pragma once

#include <cuda_runtime.h>

#include "treadle/backends/cuda/position/rotation.h"

namespace treadle::cuda {

/// The scaled cosine and sine of a pair's angle.
__device__ inline float2 turn_of(const Rotation& rotation, int position, int pair) {
  constexpr double turns_per_radian = 0.15915494309189535;
  // Whole turns come off in double precision, which takes far less code than sincosf's own reduction.
  const double turns = __fmul_rn(static_cast<float>(position), rotation.frequencies[pair]) * turns_per_radian;
  float sine = 0;
  float cosine = 0;
  sincospif(static_cast<float>(2 * (turns - rint(turns))), &sine, &cosine);
  return {cosine * rotation.scale, sine * rotation.scale};
}

/// The place of one of a head's values in its pair.
struct Pairing {
  int pair;     // -1 past the turned values
  int partner;  // the other value's column
  bool second;

  __device__ static Pairing of(const Rotation& rotation, int column) {
    if (column >= 2 * rotation.pairs) return {-1, column, false};
    if (rotation.interleaved) return {column / 2, column ^ 1, column % 2 != 0};
    if (column < rotation.pairs) return {column, column + rotation.pairs, false};
    return {column - rotation.pairs, column - rotation.pairs, true};
  }

  /// `turns` has the token's `turn_of` for each pair.
  __device__ float turn(float own, float other, const float2* turns) const {
    if (pair < 0) return own;
    return fmaf(own, turns[pair].x, __fmul_rn(other, second ? turns[pair].y : -turns[pair].y));
  }
};

}  // namespace treadle::cuda
