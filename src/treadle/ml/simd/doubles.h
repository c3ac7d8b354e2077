// Vectors of f64, for the instruction set that is being compiled.
#pragma once

#include "treadle/backends/cpu/simd/vector.h"

namespace treadle::cpu::TREADLE_SET::estimators {

using Doubles = double __attribute__((vector_size(vector_bytes)));
using Longs = int64_t __attribute__((vector_size(vector_bytes)));
using HalfFloats = float __attribute__((vector_size(vector_bytes / 2)));
inline constexpr int width = lanes / 2;
inline constexpr double infinity = __builtin_inf();

TREADLE_INLINE Floats fused(Floats a, Floats b, Floats c) { return multiply_add(a, b, c); }

TREADLE_INLINE Doubles fused(Doubles a, Doubles b, Doubles c) {
#if defined(TREADLE_AVX512)
  return _mm512_fmadd_pd(a, b, c);
#elif defined(TREADLE_AVX2)
  return _mm256_fmadd_pd(a, b, c);
#elif defined(TREADLE_NEON)
  return vfmaq_f64(c, a, b);
#else
  return a * b + c;
#endif
}

TREADLE_INLINE Doubles spread(double value) { return value - Doubles{}; }
TREADLE_INLINE Doubles load_doubles(const double* from) { return load<Doubles>(from); }

TREADLE_INLINE Doubles load_doubles(const float* from) {
#if defined(TREADLE_AVX512)
  return _mm512_maskz_cvtps_pd(0xFF, _mm256_loadu_ps(from));  // g++ 12 would convert the halves apart
#elif defined(TREADLE_AVX2)
  return _mm256_cvtps_pd(_mm_loadu_ps(from));
#else
  return __builtin_convertvector(load<HalfFloats>(from), Doubles);
#endif
}

TREADLE_INLINE void add_to(double* sums, Doubles values) { store(sums, load_doubles(sums) + values); }

TREADLE_INLINE void add_to(double* sums, Floats values) {
  float parts[lanes];
  store(parts, values);
  add_to(sums, load_doubles(parts));
  add_to(sums + width, load_doubles(parts + width));
}

TREADLE_INLINE double total_of(Doubles values) {
  double total = values[0];
  TREADLE_UNROLL
  for (int i = 1; i < width; ++i) total += values[i];
  return total;
}

/// The least of all lanes, in every lane.
TREADLE_INLINE Doubles least_of(Doubles values) {
  double least = values[0];
  TREADLE_UNROLL
  for (int i = 1; i < width; ++i) least = smaller<double>(least, values[i]);
  return spread(least);
}

TREADLE_INLINE Doubles lane_places() {
  Doubles places{};
  TREADLE_UNROLL
  for (int i = 0; i < width; ++i) places[i] = i;
  return places;
}

/// Adding this leaves the nearest integer in a double's low bits.
inline constexpr double wide_rounder = 0x1.8p52;
inline constexpr double log_two = 0.6931471805599453;

/// For x of at most 0. Below -708 it is 0.
TREADLE_INLINE Doubles decay(Doubles x) {
  const Doubles bounded = larger(spread(-708), x);
  const Doubles shifted = fused(bounded, spread(1 / log_two), spread(wide_rounder));
  const Doubles twos = shifted - wide_rounder;
  const Doubles rest = fused(twos, spread(-1.9082149292705877e-10), fused(twos, spread(-0.6931471803691238), bounded));
  double term = 1.0 / 479001600;  // 1 / 12!
  Doubles result = spread(term);
  TREADLE_UNROLL
  for (int power = 12; power > 0; --power) result = fused(result, rest, spread(term *= power));
  result *= __builtin_bit_cast(Doubles, (__builtin_bit_cast(Longs, shifted) + 1023) << 52);
  return x < -708.0 ? Doubles{} : result;
}

/// For a finite x of at least 1, by the series of 2 artanh((m - 1) / (m + 1)) with m within a factor of √2 of 1.
TREADLE_INLINE Doubles logarithm(Doubles x) {
  constexpr int64_t root_of_half = 0x3fe6a09e667f3bcd;
  const Longs twos = (__builtin_bit_cast(Longs, x) - root_of_half) >> 52;
  const auto mantissa = __builtin_bit_cast(Doubles, __builtin_bit_cast(Longs, x) - (twos << 52));
  const Doubles ratio = (mantissa - 1) / (mantissa + 1);
  Doubles series = spread(2.0 / 19);
  TREADLE_UNROLL
  for (int power = 17; power > 0; power -= 2) series = fused(series, ratio * ratio, spread(2.0 / power));
  const Doubles exponent = __builtin_bit_cast(Doubles, twos + __builtin_bit_cast(int64_t, wide_rounder)) - wide_rounder;
  return fused(exponent, spread(log_two), series * ratio);
}

}  // namespace treadle::cpu::TREADLE_SET::estimators
