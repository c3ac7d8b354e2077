// Readers of one chunk of a word panel (linalg/word_panels.h). quant/narrow_packing.h describes the blocks.
#pragma once

#include "treadle/backends/cpu/simd/vector.h"

namespace treadle::cpu::TREADLE_SET {

using Pairs = uint16_t __attribute__((vector_size(vector_bytes)));

/// What a reader's codes are, which decides how they are multiplied.
enum class CodeKind : uint8_t {
  centred,      // 32 more than their value, which is at most 32 in size
  affine,       // small, with a minimum for each run
  wide,         // 128 more than their value, as `dot_bytes` takes them
  wide_paired,  // likewise, and each two runs have one scale
};

constexpr bool is_wide(CodeKind kind) { return kind == CodeKind::wide || kind == CodeKind::wide_paired; }

/// 16 columns of one half of a panel. A wide run's scale is a whole lane; the others' are as `add_scaled` takes them.
struct Run {
  Ints quads[4];
  Ints scale;
};

/// `count` bits of each lane, from bit `first`.
TREADLE_INLINE Ints bits_at(Ints words, int first, int count) {
  return __builtin_bit_cast(Ints, __builtin_bit_cast(Words, words) >> first) & ((1 << count) - 1);
}

/// `count` bits of each byte, from bit `first`, which move to bit `to`.
TREADLE_INLINE Ints byte_bits(Ints words, int first, int count, int to = 0) {
  return shift(words, to - first) & (((1 << count) - 1) << to) * each_byte;
}

TREADLE_INLINE Floats from_f16(Ints low_halves) {
  using Halves = uint16_t __attribute__((vector_size(2 * lanes)));
  const auto halves = __builtin_convertvector(low_halves, Halves);
  return load_f16(&halves);
}

/// A reader adds `run(index, half)`, or `octets(index, half)` and the `book` that they point into. It hides `factor`
/// where no two bytes are left over for it.
template <int block_bytes, CodeKind code_kind>
struct WordReader {
  static constexpr CodeKind kind = code_kind;
  static constexpr int chunk_bytes = block_bytes * panel_rows;
  /// Whether one token reads it in place. That takes all its runs unrolled, and so is for those that are short.
  static constexpr bool is_light = false;

  const std::byte* chunk;
  Ints levels;  // of a table-lookup format

  TREADLE_INLINE Ints word(int index, int half) const {
    return load<Ints>(chunk + block_bytes % 4 * panel_rows + (2 * index + half) * vector_bytes);
  }
  TREADLE_INLINE Floats factor(int half) const { return load_f16(chunk + 2 * lanes * half); }

  /// Of a run's quad, where 64 bytes of bit pairs start at word `first`.
  TREADLE_INLINE Ints bit_pairs(int first, int index, int quad, int half, int to = 0) const {
    return byte_bits(word(first + index / 8 * 8 + index % 2 * 4 + quad, half), index % 8 / 2 * 2, 2, to);
  }
};

template <DType dtype>
struct Reader;

template <>
struct Reader<DType::q2_k> : WordReader<84, CodeKind::affine> {
  static constexpr bool is_light = true;

  TREADLE_INLINE Run run(int index, int half) const {
    Run run;
    TREADLE_UNROLL
    for (int quad = 0; quad < 4; ++quad) run.quads[quad] = bit_pairs(4, index, quad, half);
    run.scale = scale_from_byte(byte_bits(word(index / 4, half), 0, 4), index % 4);
    return run;
  }
  TREADLE_INLINE Ints minimum(int index, int half) const {
    return scale_from_byte(byte_bits(word(index / 4, half), 4, 4), index % 4);
  }
  TREADLE_INLINE Floats factor(int half) const { return from_f16(word(20, half)); }
  TREADLE_INLINE Floats minimum_factor(int half) const { return from_f16(shift(word(20, half), -16)); }
};

/// Eight times a code is centred on 32.
template <>
struct Reader<DType::q3_k> : WordReader<110, CodeKind::centred> {
  static constexpr bool is_light = true;

  TREADLE_INLINE Run run(int index, int half) const {
    Run run;
    TREADLE_UNROLL
    for (int quad = 0; quad < 4; ++quad) {
      run.quads[quad] =
          bit_pairs(8, index, quad, half, 3) | byte_bits(word(index % 2 * 4 + quad, half), index / 2, 1, 5);
    }
    const int four = index / 4;
    const Ints stored =
        byte_bits(word(24 + four % 2, half), four / 2 * 4, 4) | byte_bits(word(26, half), 2 * four, 2, 4);
    const auto biased = __builtin_bit_cast(Words, stored) + 96 * each_byte;  // less 32, and no byte borrows
    run.scale = scale_from_byte(__builtin_bit_cast(Ints, biased ^ 0x80808080), index % 4);
    return run;
  }
  TREADLE_INLINE Floats factor(int half) const { return WordReader::factor(half) * 0.125f; }
};

template <>
struct Reader<DType::iq4_xs> : WordReader<136, CodeKind::wide_paired> {
  static constexpr bool is_light = true;

  TREADLE_INLINE Run run(int index, int half) const {
    const int group = index / 2;
    Run run;
    TREADLE_UNROLL
    for (int quad = 0; quad < 4; ++quad) {
      run.quads[quad] = look_up(levels, byte_bits(word(2 + 4 * group + quad, half), index % 2 * 4, 4));
    }
    run.scale = (bits_at(word(1, half), 4 * group, 4) | (shift(word(0, half), -12 - 2 * group) & 48)) - 32;
    return run;
  }
  TREADLE_INLINE Floats factor(int half) const { return from_f16(word(0, half)); }
};

template <>
struct Reader<DType::tq2_0> : WordReader<66, CodeKind::centred> {
  static constexpr bool is_light = true;

  TREADLE_INLINE Run run(int index, int half) const {
    Run run;
    TREADLE_UNROLL
    for (int quad = 0; quad < 4; ++quad) run.quads[quad] = bit_pairs(0, index, quad, half) + 31 * each_byte;
    run.scale = scale_from_byte(repeat(1), 0);
    return run;
  }
};

template <>
struct Reader<DType::tq1_0> : WordReader<54, CodeKind::centred> {
  TREADLE_INLINE Run run(int index, int half) const {
    constexpr uint16_t powers[] = {1, 3, 9, 27, 81};
    Run run;
    TREADLE_UNROLL
    for (int quad = 0; quad < 4; ++quad) {
      const int at = index < 10 ? index % 2 * 4 + quad : index < 15 ? 8 + quad : 12;
      const uint16_t power = powers[index < 10 ? index / 2 : index < 15 ? index - 10 : quad];
      const auto pairs = __builtin_bit_cast(Pairs, word(at, half));
      const Pairs low = (pairs * power & 255) * 3;
      const Pairs high = ((pairs >> 8) * power & 255) * 3;
      run.quads[quad] = __builtin_bit_cast(Ints, low >> 8 | (high & 0x300)) + 31 * each_byte;
    }
    run.scale = scale_from_byte(repeat(1), 0);
    return run;
  }
};

}  // namespace treadle::cpu::TREADLE_SET
