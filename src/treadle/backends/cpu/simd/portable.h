// The primitives of vector.h in the compiler's generic vectors, for any processor.
#pragma once

#include "treadle/quant/codec.h"

#define TREADLE_SET portable

namespace treadle::cpu::portable {

inline constexpr int lanes = 4;
inline constexpr int registers = 16;
inline constexpr bool split_sums = true;
inline constexpr int byte_shift = 128;

using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));
using Shorts = int16_t __attribute__((vector_size(16)));
using UnsignedShorts = uint16_t __attribute__((vector_size(16)));

TREADLE_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }

// An f16's bits in an f32's places are its value times 2^-112, also where it is subnormal.
TREADLE_INLINE Floats load_f16(const void* from) {
  uint16_t halves[lanes];
  __builtin_memcpy(halves, from, sizeof halves);
  const Ints bits{halves[0], halves[1], halves[2], halves[3]};
  const Ints magnitude = (bits & 0x7FFF) << 13;
  const Ints finite = __builtin_bit_cast(Ints, __builtin_bit_cast(Floats, magnitude) * 0x1p112f);
  return __builtin_bit_cast(Floats,
                            finite | ((magnitude >= 0x7C00 << 13) & 0x7F800000) | ((bits > 0x7FFF) & INT32_MIN));
}

TREADLE_INLINE void store_f16(void* to, Floats values) {
  uint16_t halves[lanes];
  for (int i = 0; i < lanes; ++i) halves[i] = quant::to_f16(values[i]);
  __builtin_memcpy(to, halves, sizeof halves);
}

TREADLE_INLINE Ints load_i8(const void* from) {
  const auto* bytes = static_cast<const int8_t*>(from);
  return Ints{bytes[0], bytes[1], bytes[2], bytes[3]};
}

TREADLE_INLINE void store_i8(void* to, Ints values) {
  for (int i = 0; i < lanes; ++i) static_cast<int8_t*>(to)[i] = static_cast<int8_t>(values[i]);
}

TREADLE_INLINE Ints load_table(const void* from) {
  Ints table;
  __builtin_memcpy(&table, from, sizeof table);
  return table;
}

TREADLE_INLINE Ints look_up(Ints table, Ints codes) {
  using Bytes = uint8_t __attribute__((vector_size(16)));
  auto bytes = __builtin_bit_cast(Bytes, codes);
  for (int i = 0; i < 16; ++i) bytes[i] = __builtin_bit_cast(Bytes, table)[bytes[i]];
  return __builtin_bit_cast(Ints, bytes);
}

TREADLE_INLINE UnsignedShorts low_bytes(Ints value) {
  return __builtin_bit_cast(UnsignedShorts,
                            __builtin_bit_cast(Shorts, __builtin_bit_cast(UnsignedShorts, value) << 8) >> 8);
}

TREADLE_INLINE UnsignedShorts high_bytes(Ints value) {
  return __builtin_bit_cast(UnsignedShorts, __builtin_bit_cast(Shorts, value) >> 8);
}

TREADLE_INLINE Ints low_half(Ints value) { return ((value & 0xFFFF) ^ 0x8000) - 0x8000; }

TREADLE_INLINE Ints new_sum() { return Ints{}; }

// Unsigned, because a running sum may wrap around on its way.
TREADLE_INLINE Ints dot(Ints sum, Ints codes, Ints x) {
  const UnsignedShorts products = low_bytes(codes) * low_bytes(x) + high_bytes(codes) * high_bytes(x);
  return __builtin_bit_cast(Ints, __builtin_bit_cast(UnsignedShorts, sum) + products);
}

TREADLE_INLINE Ints widen(Ints sum) { return low_half(sum) + (sum >> 16); }
TREADLE_INLINE Ints scale_from_byte(Ints word, int index) { return ((word >> 8 * index & 0xFF) ^ 0x80) - 0x80; }
TREADLE_INLINE Ints add_scaled(Ints total, Ints sum, Ints scale) { return total + widen(sum) * scale; }
TREADLE_INLINE Ints add_pairs(Ints total, Ints a, Ints b) {
  return total + low_half(a) * low_half(b) + (a >> 16) * (b >> 16);
}
TREADLE_INLINE Ints byte_weights(Ints codes) { return codes ^ static_cast<int32_t>(0x80808080); }
TREADLE_INLINE Ints dot_bytes(Ints total, Ints weights, Ints x) { return total + widen(dot(Ints{}, weights, x)); }

}  // namespace treadle::cpu::portable
