// The vector types of the instruction set that is being compiled, and what is built from its primitives.
//
// Each set's header defines TREADLE_SET (its namespace), `lanes`, `registers`, `Floats`, `Ints`, and:
//
//   multiply_add(a, b, c)         a * b + c
//   load_f16, store_f16, load_i8, store_i8
//   load_table(bytes)             16 bytes, as `look_up` takes them
//   look_up(table, codes)         the table's entry for each byte, which is below 16
//   new_sum()                     zero, to start a running sum
//   dot(sum, codes, x)            adds each lane's four products of codes below 64 and signed bytes to a running sum.
//                                 With `split_sums` a running sum is two 16-bit halves, each of two products a step.
//   widen(sum)                    a running sum as 32 bits
//   scale_from_byte(word, index)  a signed byte of each lane, as `add_scaled` takes it
//   add_scaled(total, sum, scale) total + sum * scale, for a running sum that fits 16 bits
//   add_pairs(total, a, b)        total plus each lane's two products of 16-bit values
//   byte_weights(codes)           8-bit codes as `dot_bytes` takes them, which is less `byte_shift`
//   dot_bytes(total, weights, x)  like `dot`, for 8-bit codes and a 32-bit total
#pragma once

#include <cstddef>
#include <cstdint>

#define TREADLE_INLINE inline __attribute__((always_inline))
#define TREADLE_UNROLL _Pragma("GCC unroll 32")
#define TREADLE_KEEP_LOOP _Pragma("GCC unroll 1")

#if defined(TREADLE_AVX512) || defined(TREADLE_AMX)
#include "treadle/backends/cpu/simd/avx512.h"
#elif defined(TREADLE_NEON)
#include "treadle/backends/cpu/simd/neon.h"
#elif defined(TREADLE_AVX2)
#include "treadle/backends/cpu/simd/avx2.h"
#else
#include "treadle/backends/cpu/simd/portable.h"
#endif

namespace treadle::cpu::TREADLE_SET {

using Words = uint32_t __attribute__((vector_size(sizeof(Ints))));

inline constexpr int vector_bytes = sizeof(Ints);
inline constexpr int panel_rows = 2 * lanes;
inline constexpr int32_t each_byte = 0x01010101;

template <class T>
TREADLE_INLINE T load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
TREADLE_INLINE void store(void* to, T value) {
  __builtin_memcpy(to, &value, sizeof value);
}

/// The first `count` lanes, and zeros.
TREADLE_INLINE Floats load_first(const float* from, int64_t count) {
  if (count >= lanes) return load<Floats>(from);
  float padded[lanes] = {};
  for (int64_t i = 0; i < count; ++i) padded[i] = from[i];
  return load<Floats>(padded);
}

TREADLE_INLINE void store_first(float* to, int64_t count, Floats values) {
  if (count >= lanes) return store(to, values);
  for (int64_t i = 0; i < count; ++i) to[i] = values[i];
}

template <class T>
TREADLE_INLINE T smaller(T a, T b) {
  return a < b ? a : b;
}

template <class T>
TREADLE_INLINE T larger(T a, T b) {
  return a > b ? a : b;
}

TREADLE_INLINE Floats repeat(float value) { return value - Floats{}; }
TREADLE_INLINE Ints repeat(int32_t value) { return value - Ints{}; }
TREADLE_INLINE Ints repeat_word(const void* four_bytes) { return repeat(load<int32_t>(four_bytes)); }

TREADLE_INLINE Floats as_floats(Ints bits) { return __builtin_bit_cast(Floats, bits); }
TREADLE_INLINE Ints as_ints(Floats values) { return __builtin_bit_cast(Ints, values); }
TREADLE_INLINE Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }

/// Left by `count`, or right without the sign by a negative one.
TREADLE_INLINE Ints shift(Ints bits, int count) {
  const auto words = __builtin_bit_cast(Words, bits);
  return __builtin_bit_cast(Ints, count >= 0 ? words << count : words >> -count);
}

TREADLE_INLINE Ints lane_numbers() {
  Ints numbers{};
  TREADLE_UNROLL
  for (int i = 0; i < lanes; ++i) numbers[i] = i;
  return numbers;
}

/// Combines all lanes, half against half.
template <class Scalar, int count = lanes, class Vector, class Combine>
TREADLE_INLINE Scalar fold(Vector values, Combine combine) {
  if constexpr (count == 2) {
    return combine(values[0], values[1]);
  } else {
    typedef Scalar Half __attribute__((vector_size(2 * count)));  // an alias declaration would lose the attribute
    const auto* bytes = reinterpret_cast<const char*>(&values);
    return fold<Scalar, count / 2>(combine(load<Half>(bytes), load<Half>(bytes + sizeof(Half))), combine);
  }
}

TREADLE_INLINE float sum_of(Floats values) {
  return fold<float>(values, [](auto a, auto b) { return a + b; });
}

TREADLE_INLINE float largest_of(Floats values) {
  return fold<float>(values, [](auto a, auto b) { return a > b ? a : b; });
}

TREADLE_INLINE int32_t largest_of(Ints values) {
  return fold<int32_t>(values, [](auto a, auto b) { return a > b ? a : b; });
}

/// Adding this leaves the nearest integer in a float's low bits.
inline constexpr float rounder = 0x1.8p23f;

/// Within 2 ulp. Below -87 it is 0, above 88 it stops growing, and a NaN stays one.
TREADLE_INLINE Floats exponential(Floats x) {
  const Floats bounded = smaller(repeat(88.0f), larger(repeat(-87.0f), x));
  const Floats shifted = multiply_add(bounded, repeat(1.44269504f), repeat(rounder));
  const Floats twos = shifted - rounder;
  const Floats rest = multiply_add(twos, repeat(2.12194440e-4f), multiply_add(twos, repeat(-0.693359375f), bounded));
  constexpr float series[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1, 1};
  Floats result = repeat(series[0]);
  TREADLE_UNROLL
  for (int i = 1; i < 7; ++i) result = multiply_add(result, rest, repeat(series[i]));
  result *= as_floats(shift(as_ints(shifted) + 127, 23));
  return x < -87.0f ? Floats{} : result;
}

}  // namespace treadle::cpu::TREADLE_SET
