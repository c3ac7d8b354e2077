// The primitives of vector.h for AVX-512 with VNNI, which the AMX set also uses.
#pragma once

#include <immintrin.h>

#ifdef TREADLE_AMX
#define TREADLE_SET amx
#else
#define TREADLE_SET avx512
#endif

namespace treadle::cpu::TREADLE_SET {

inline constexpr int lanes = 16;
inline constexpr int registers = 32;
inline constexpr bool split_sums = false;
inline constexpr int byte_shift = 0;

using Floats = float __attribute__((vector_size(64)));
using Ints = int32_t __attribute__((vector_size(64)));

// The zero-masking forms compile to the plain instructions, and g++ 12 warns about its own unmasked ones.
inline constexpr __mmask16 all_lanes = 0xFFFF;

TREADLE_INLINE __m512i raw(Ints value) { return __builtin_bit_cast(__m512i, value); }
TREADLE_INLINE Ints ints(__m512i value) { return __builtin_bit_cast(Ints, value); }

TREADLE_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }

TREADLE_INLINE Floats load_f16(const void* from) {
  return _mm512_maskz_cvtph_ps(all_lanes, _mm256_loadu_si256(static_cast<const __m256i*>(from)));
}

TREADLE_INLINE void store_f16(void* to, Floats values) {
  _mm256_storeu_si256(static_cast<__m256i*>(to), _mm512_maskz_cvtps_ph(all_lanes, values, _MM_FROUND_TO_NEAREST_INT));
}

TREADLE_INLINE Ints load_i8(const void* from) {
  return ints(_mm512_maskz_cvtepi8_epi32(all_lanes, _mm_loadu_si128(static_cast<const __m128i*>(from))));
}

TREADLE_INLINE void store_i8(void* to, Ints values) {
  _mm_storeu_si128(static_cast<__m128i*>(to), _mm512_maskz_cvtepi32_epi8(all_lanes, raw(values)));
}

TREADLE_INLINE Ints load_table(const void* from) {
  return ints(_mm512_maskz_broadcast_i32x4(all_lanes, _mm_loadu_si128(static_cast<const __m128i*>(from))));
}

TREADLE_INLINE Ints look_up(Ints table, Ints codes) { return ints(_mm512_shuffle_epi8(raw(table), raw(codes))); }

// Clearing a register takes no execution unit. Copying a shared zero, as the compiler would, may.
TREADLE_INLINE Ints new_sum() {
  Ints sum;
  asm volatile("vpxord %0, %0, %0" : "=v"(sum));  // not %x0: clang 19 misnames the registers past 15
  return sum;
}

// In assembly, because g++ 12 copies the accumulator around each of these intrinsics.
TREADLE_INLINE Ints dot(Ints sum, Ints codes, Ints x) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(codes), "v"(x));
  return sum;
}

TREADLE_INLINE Ints add_pairs(Ints total, Ints a, Ints b) {
  asm("vpdpwssd %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
  return total;
}

TREADLE_INLINE Ints widen(Ints sum) { return sum; }

// The scale is in a lane's low half and 0 in its high half, which drops the sum's sign extension.
TREADLE_INLINE Ints scale_from_byte(Ints word, int index) {
  const Ints lane_starts{0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12};
  return ints(_mm512_srai_epi16(_mm512_shuffle_epi8(raw(word), raw((lane_starts + index) << 8 | ~0xFFFF)), 8));
}

TREADLE_INLINE Ints add_scaled(Ints total, Ints sum, Ints scale) { return add_pairs(total, sum, scale); }

TREADLE_INLINE Ints byte_weights(Ints codes) { return codes; }
TREADLE_INLINE Ints dot_bytes(Ints total, Ints weights, Ints x) { return dot(total, weights, x); }

}  // namespace treadle::cpu::TREADLE_SET
