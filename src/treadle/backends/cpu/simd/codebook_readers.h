// As word_readers.h, for the formats of quant/codebook_packing.h. Indices, entries and signs travel two to a lane, one
// in each 16 bits.
#pragma once

#include "treadle/backends/cpu/simd/word_readers.h"
#include "treadle/quant/codebooks.h"

namespace treadle::cpu::TREADLE_SET {

struct TwoInts {
  Ints at[2];
};

#if defined(TREADLE_AVX512) || defined(TREADLE_AMX)

// A permutation looks in 64 entries, and on Zen 5 a tree of them beats a gather up to 2,048. Loading the tree takes as
// long as walking it, so two vectors walk it together.
template <int count>
TREADLE_INLINE TwoInts entries_at(const uint16_t* entries, TwoInts indices) {
  TwoInts found;
  if constexpr (count == 64) {
    auto low = load<__m512i>(entries);
    auto high = load<__m512i>(entries + 32);
    asm volatile("" : "+v"(low), "+v"(high));  // or g++ loads them for each use, from a copy on the stack
    TREADLE_UNROLL
    for (int i = 0; i < 2; ++i) found.at[i] = ints(_mm512_permutex2var_epi16(low, raw(indices.at[i]), high));
  } else {
    const TwoInts low = entries_at<count / 2>(entries, indices);
    const TwoInts high = entries_at<count / 2>(entries + count / 2, indices);
    TREADLE_UNROLL
    for (int i = 0; i < 2; ++i) {
      const __mmask32 is_high = _mm512_test_epi16_mask(raw(indices.at[i]), _mm512_set1_epi16(count / 2));
      found.at[i] = ints(_mm512_mask_blend_epi16(is_high, raw(low.at[i]), raw(high.at[i])));
      asm volatile("" : "+v"(found.at[i]));  // or it blends last, and spills
    }
  }
  return found;
}

#else

TREADLE_INLINE Ints gather_entries(const uint16_t* entries, Ints indices) {
#ifdef TREADLE_AVX2
  const auto* words = reinterpret_cast<const int*>(entries);
  return (ints(_mm256_i32gather_epi32(words, raw(indices & 0xFFFF), 2)) & 0xFFFF) |
         shift(ints(_mm256_i32gather_epi32(words, raw(shift(indices, -16)), 2)), 16);
#else
  auto halves = __builtin_bit_cast(Pairs, indices);
  TREADLE_UNROLL
  for (int i = 0; i < 2 * lanes; ++i) halves[i] = entries[halves[i]];
  return __builtin_bit_cast(Ints, halves);
#endif
}

template <int count>
TREADLE_INLINE TwoInts entries_at(const uint16_t* entries, TwoInts indices) {
  return {gather_entries(entries, indices.at[0]), gather_entries(entries, indices.at[1])};
}

#endif

template <int count>
TREADLE_INLINE TwoInts entries_of(const quant::Codebook<count>& book, Ints first, Ints second) {
  const uint16_t* entries = book.entries;
  asm volatile("" : "+r"(entries));  // hides that the last look-up loaded the same, which would be kept on the stack
  return entries_at<count>(entries, {first, second});
}

/// Two neighbouring fields of `count` bits, from bit `first`.
TREADLE_INLINE Ints two_fields(Ints words, int first, int count) {
  return bits_at(words, first, count) | shift(bits_at(words, first + count, count), 16);
}

/// Byte `index` of each lane, in all its bytes.
TREADLE_INLINE Ints spread_byte(Ints words, int index) {
  return look_up(words, (lane_numbers() % 4 * 4 + index) * each_byte);
}

/// Adds 8 to each byte of `ranks` where `signs` has the bit that `bits` has in that byte.
TREADLE_INLINE Ints with_signs(Ints ranks, Ints signs, int32_t bits) {
  using Bytes = uint8_t __attribute__((vector_size(vector_bytes)));
  const auto bytes = __builtin_bit_cast(Bytes, ranks);
  const auto is_positive = (__builtin_bit_cast(Bytes, signs) & __builtin_bit_cast(Bytes, repeat(bits))) == 0;
#if defined(TREADLE_AVX512) || defined(TREADLE_AMX)
  return __builtin_bit_cast(Ints, is_positive ? bytes : bytes + 8);  // one masked addition
#else
  return __builtin_bit_cast(Ints, bytes | (~__builtin_bit_cast(Bytes, is_positive) & 8));
#endif
}

/// Where a run's signs are: each quad's in some bits of one of two bytes.
struct Signs {
  Ints bytes[2];  // spread, for quads 0 and 1 and for quads 2 and 3
  int32_t bits[4] = {0x08040201, static_cast<int32_t>(0x80402010), 0x08040201, static_cast<int32_t>(0x80402010)};

  static TREADLE_INLINE Signs in_bytes(Ints words, int first, int second) {
    return {{spread_byte(words, first), spread_byte(words, second)}};
  }

  /// From twice seven. The eighth makes their number even.
  static TREADLE_INLINE Signs even(Ints sevens) {
    Ints parity = sevens ^ shift(sevens, 4);
    parity ^= shift(parity, 2);
    return in_bytes(sevens | ((parity ^ shift(parity, 1)) & 0x00800080), 0, 2);
  }

  /// One for each eight values, in two bits of a byte.
  static TREADLE_INLINE Signs shared(Ints words, int byte, int first_bit, int second_bit) {
    const auto first = static_cast<int32_t>(uint32_t{each_byte} << first_bit);
    const auto second = static_cast<int32_t>(uint32_t{each_byte} << second_bit);
    return {{spread_byte(words, byte), spread_byte(words, byte)}, {first, first, second, second}};
  }

  TREADLE_INLINE Ints codes(Ints ranks, int quad) const { return with_signs(ranks, bytes[quad / 2], bits[quad]); }
};

/// The nibbles of the first or the second entry, one in each byte.
TREADLE_INLINE Ints nibbles_of(Ints entries, int which) {
  const Ints entry = bits_at(entries, 16 * which, 16);
  return entry | shift(entry, 12);
}

/// What a block holds for a run whose entries have eight values.
struct Octets {
  Ints indices;
  Signs signs;
  Ints scale;  // as stored
};

/// `eighths` is what the format's scale factor counts.
template <int block_bytes, CodeKind kind, int eighths = 1>
struct CodebookReader : WordReader<block_bytes, kind> {
  TREADLE_INLINE Floats factor(int half) const {
    return WordReader<block_bytes, kind>::factor(half) * (0.125f * eighths);
  }

  TREADLE_INLINE Run of_octets(Ints entries, const Octets& stored) const {
    Run run;
    TREADLE_UNROLL
    for (int quad = 0; quad < 4; ++quad) {
      const Ints ranks = byte_bits(nibbles_of(entries, quad / 2), quad % 2 * 2, 2);
      run.quads[quad] = look_up(this->levels, stored.signs.codes(ranks, quad));
    }
    run.scale = scale_of(stored.scale);
    return run;
  }

  /// From the entries of quads 0 and 2, and those of quads 1 and 3.
  TREADLE_INLINE Run of_quads(TwoInts entries, const Signs& signs, Ints stored_scale) const {
    Run run;
    TREADLE_UNROLL
    for (int quad = 0; quad < 4; ++quad) {
      const Ints ranks = byte_bits(nibbles_of(entries.at[quad % 2], quad / 2), 0, 3);
      run.quads[quad] = look_up(this->levels, signs.codes(ranks, quad));
    }
    run.scale = scale_of(stored_scale);
    return run;
  }

  static TREADLE_INLINE Ints scale_of(Ints stored) {
    return is_wide(kind) ? stored + stored + 1 : scale_from_byte(stored + stored + 1, 0);
  }
};

template <>
struct Reader<DType::iq2_xxs> : CodebookReader<66, CodeKind::wide_paired> {
  static constexpr const auto& book = quant::iq2_xxs_codebook;

  TREADLE_INLINE Octets octets(int index, int half) const {
    const Ints rest = word(index / 2 * 2 + 1, half);
    return {two_fields(word(index / 2 * 2, half), index % 2 * 16, 8), Signs::even(two_fields(rest, index % 2 * 14, 7)),
            shift(rest, -28)};
  }
};

template <>
struct Reader<DType::iq2_xs> : CodebookReader<74, CodeKind::wide> {
  static constexpr const auto& book = quant::iq2_xs_codebook;

  TREADLE_INLINE Octets octets(int index, int half) const {
    const Ints both = word(index, half);
    return {both & 0x01FF01FF, Signs::even(shift(both, -9) & 0x007F007F),
            bits_at(word(16 + index / 8, half), index % 8 * 4, 4)};
  }
};

template <>
struct Reader<DType::iq2_s> : CodebookReader<82, CodeKind::wide> {
  static constexpr const auto& book = quant::iq2_s_codebook;

  TREADLE_INLINE Octets octets(int index, int half) const {
    const Ints indices = two_fields(word(index / 2, half), index % 2 * 16, 8) |
                         shift(two_fields(word(16 + index / 8, half), index % 8 * 4, 2), 8);
    return {indices, Signs::in_bytes(word(8 + index / 2, half), index % 2 * 2, index % 2 * 2 + 1),
            bits_at(word(18 + index / 8, half), index % 8 * 4, 4)};
  }
};

template <>
struct Reader<DType::iq3_xxs> : CodebookReader<98, CodeKind::wide_paired, 2> {
  TREADLE_INLINE Run run(int index, int half) const {
    const Ints indices = word(index, half);
    const Ints rest = word(16 + index / 2, half);
    return of_quads(entries_of(quant::iq3_xxs_codebook, indices & 0x00FF00FF, shift(indices, -8) & 0x00FF00FF),
                    Signs::even(two_fields(rest, index % 2 * 14, 7)), shift(rest, -28));
  }
};

template <>
struct Reader<DType::iq3_s> : CodebookReader<110, CodeKind::centred, 8> {
  TREADLE_INLINE Run run(int index, int half) const {
    const Ints low = word(index, half);
    const Ints ninths = two_fields(word(16 + index / 8, half), index % 8 * 4, 2);
    return of_quads(entries_of(quant::iq3_s_codebook, (low & 0x00FF00FF) | (shift(ninths, 8) & 0x01000100),
                               (shift(low, -8) & 0x00FF00FF) | (shift(ninths, 7) & 0x01000100)),
                    Signs::in_bytes(word(18 + index / 2, half), index % 2 * 2, index % 2 * 2 + 1),
                    bits_at(word(26, half), index / 2 * 4, 4));
  }
};

template <>
struct Reader<DType::iq1_s> : CodebookReader<50, CodeKind::centred> {
  static constexpr const auto& book = quant::iq1_codebook;

  TREADLE_INLINE Octets octets(int index, int half) const {
    const Ints rest = bits_at(word(8 + index / 4, half), index / 2 % 2 * 16, 16);
    const Ints indices =
        two_fields(word(index / 2, half), index % 2 * 16, 8) | shift(two_fields(rest, index % 2 * 6, 3), 8);
    return {indices, Signs::shared(rest, 1, 7, 7), bits_at(rest, 12, 3)};
  }
};

template <>
struct Reader<DType::iq1_m> : CodebookReader<56, CodeKind::centred> {
  static constexpr const auto& book = quant::iq1_codebook;

  TREADLE_INLINE Octets octets(int index, int half) const {
    const Ints high = bits_at(word(8 + index / 4, half), index % 4 * 8, 8);
    const Ints indices =
        two_fields(word(index / 2, half), index % 2 * 16, 8) | ((shift(high, 8) | shift(high, 20)) & 0x07000700);
    return {indices, Signs::shared(high, 0, 3, 7),
            bits_at(word(12 + index / 8, half), index / 4 % 2 * 16 + index % 4 * 3, 3)};
  }
  TREADLE_INLINE Floats factor(int half) const {
    Ints bits{};
    TREADLE_UNROLL
    for (int part = 0; part < 4; ++part)
      bits |= shift(bits_at(word(12 + part / 2, half), part % 2 * 16 + 12, 4), 4 * part);
    return from_f16(bits) * 0.125f;
  }
};

}  // namespace treadle::cpu::TREADLE_SET
