// Values as unsigned keys that compare as the values rank, so that integer maxima and sorts serve every dtype.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace treadle::cuda {

/// The two zeros are equal, and NaN is above every number.
__device__ inline uint32_t ordered(float value) {
  if (value != value) return ~0U;
  const uint32_t bits = value == 0 ? 0 : __float_as_uint(value);
  return bits >> 31 != 0 ? ~bits : bits | 1U << 31;
}
__device__ inline uint32_t ordered(int32_t value) { return static_cast<uint32_t>(value) ^ 1U << 31; }

/// A value and its index. The greater value ranks higher, and among equals the lower index.
using Rank = unsigned long long;

template <class T>
__device__ Rank rank_of(T value, int64_t index) {
  return Rank{ordered(value)} << 32 | ~static_cast<uint32_t>(index);
}
__device__ inline int32_t index_of(Rank rank) { return static_cast<int32_t>(~static_cast<uint32_t>(rank)); }
__device__ inline float float_of(Rank rank) {
  const auto bits = static_cast<uint32_t>(rank >> 32);
  return __uint_as_float(bits >> 31 != 0 ? bits ^ 1U << 31 : ~bits);
}

}  // namespace treadle::cuda
