// The primitives of vector.h for AVX2 with FMA and F16C.
#pragma once

#include <immintrin.h>

#define TREADLE_SET avx2

namespace treadle::cpu::avx2 {

inline constexpr int lanes = 8;
inline constexpr int registers = 16;
inline constexpr bool split_sums = true;
inline constexpr int byte_shift = 128;

using Floats = float __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));

TREADLE_INLINE __m256i raw(Ints value) { return __builtin_bit_cast(__m256i, value); }
TREADLE_INLINE Ints ints(__m256i value) { return __builtin_bit_cast(Ints, value); }

TREADLE_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }

TREADLE_INLINE Floats load_f16(const void* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i*>(from)));
}

TREADLE_INLINE void store_f16(void* to, Floats values) {
  _mm_storeu_si128(static_cast<__m128i*>(to), _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

TREADLE_INLINE Ints load_i8(const void* from) { return ints(_mm256_cvtepi8_epi32(_mm_loadu_si64(from))); }

TREADLE_INLINE void store_i8(void* to, Ints values) {
  const __m256i low_bytes = _mm256_shuffle_epi8(raw(values), _mm256_set1_epi32(0x0C080400));
  _mm_storeu_si64(to, _mm_unpacklo_epi32(_mm256_castsi256_si128(low_bytes), _mm256_extracti128_si256(low_bytes, 1)));
}

TREADLE_INLINE Ints load_table(const void* from) {
  return ints(_mm256_broadcastsi128_si256(_mm_loadu_si128(static_cast<const __m128i*>(from))));
}

TREADLE_INLINE Ints look_up(Ints table, Ints codes) { return ints(_mm256_shuffle_epi8(raw(table), raw(codes))); }

TREADLE_INLINE Ints new_sum() { return Ints{}; }

TREADLE_INLINE Ints dot(Ints sum, Ints codes, Ints x) {
  sum = ints(_mm256_add_epi16(raw(sum), _mm256_maddubs_epi16(raw(codes), raw(x))));
  asm("" : "+x"(sum));  // or g++ turns a chain of sums into a tree, and spills
  return sum;
}

TREADLE_INLINE Ints widen(Ints sum) { return ints(_mm256_madd_epi16(raw(sum), _mm256_set1_epi16(1))); }

TREADLE_INLINE Ints scale_from_byte(Ints word, int index) {
  const Ints lane_starts{0, 4, 8, 12, 0, 4, 8, 12};
  return ints(_mm256_srai_epi16(_mm256_shuffle_epi8(raw(word), raw((lane_starts + index) * 0x01000100)), 8));
}

TREADLE_INLINE Ints add_pairs(Ints total, Ints a, Ints b) { return total + ints(_mm256_madd_epi16(raw(a), raw(b))); }
TREADLE_INLINE Ints add_scaled(Ints total, Ints sum, Ints scale) { return add_pairs(total, sum, scale); }

TREADLE_INLINE Ints byte_weights(Ints codes) { return codes ^ ints(_mm256_set1_epi8(-128)); }

// Two products of unsigned 8-bit codes would overflow 16 bits, so the weight's sign moves to x.
TREADLE_INLINE Ints dot_bytes(Ints total, Ints weights, Ints x) {
  total += widen(ints(_mm256_maddubs_epi16(_mm256_abs_epi8(raw(weights)), _mm256_sign_epi8(raw(x), raw(weights)))));
  asm("" : "+x"(total));
  return total;
}

}  // namespace treadle::cpu::avx2
