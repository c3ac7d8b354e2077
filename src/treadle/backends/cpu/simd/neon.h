// The primitives of vector.h for 64-bit Arm with the dot-product extension.
#pragma once

#include <arm_neon.h>

#define TREADLE_SET neon

namespace treadle::cpu::neon {

inline constexpr int lanes = 4;
inline constexpr int registers = 32;
inline constexpr bool split_sums = false;
inline constexpr int byte_shift = 128;

using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));

TREADLE_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }

TREADLE_INLINE Floats load_f16(const void* from) {
  return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(static_cast<const uint8_t*>(from))));
}

TREADLE_INLINE void store_f16(void* to, Floats values) {
  vst1_u8(static_cast<uint8_t*>(to), vreinterpret_u8_f16(vcvt_f16_f32(values)));
}

TREADLE_INLINE Ints load_i8(const void* from) {
  int32_t word;
  __builtin_memcpy(&word, from, sizeof word);
  return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(word)))));
}

TREADLE_INLINE void store_i8(void* to, Ints values) {
  const int16x4_t shorts = vmovn_s32(values);
  const int32_t word = vget_lane_s32(vreinterpret_s32_s8(vmovn_s16(vcombine_s16(shorts, shorts))), 0);
  __builtin_memcpy(to, &word, sizeof word);
}

TREADLE_INLINE Ints load_table(const void* from) {
  return vreinterpretq_s32_u8(vld1q_u8(static_cast<const uint8_t*>(from)));
}

TREADLE_INLINE Ints look_up(Ints table, Ints codes) {
  return vreinterpretq_s32_u8(vqtbl1q_u8(vreinterpretq_u8_s32(table), vreinterpretq_u8_s32(codes)));
}

TREADLE_INLINE Ints new_sum() { return Ints{}; }

TREADLE_INLINE Ints dot(Ints sum, Ints codes, Ints x) {
  return vdotq_s32(sum, vreinterpretq_s8_s32(codes), vreinterpretq_s8_s32(x));
}
TREADLE_INLINE Ints widen(Ints sum) { return sum; }
TREADLE_INLINE Ints scale_from_byte(Ints word, int index) {
  return vshrq_n_s32(vshlq_s32(word, vdupq_n_s32(24 - 8 * index)), 24);
}
TREADLE_INLINE Ints add_scaled(Ints total, Ints sum, Ints scale) { return total + sum * scale; }

TREADLE_INLINE Ints add_pairs(Ints total, Ints a, Ints b) {
  const int16x8_t left = vreinterpretq_s16_s32(a);
  const int16x8_t right = vreinterpretq_s16_s32(b);
  return vaddq_s32(total, vpaddq_s32(vmull_s16(vget_low_s16(left), vget_low_s16(right)), vmull_high_s16(left, right)));
}

TREADLE_INLINE Ints byte_weights(Ints codes) { return codes ^ static_cast<int32_t>(0x80808080); }
TREADLE_INLINE Ints dot_bytes(Ints total, Ints weights, Ints x) { return dot(total, weights, x); }

}  // namespace treadle::cpu::neon
