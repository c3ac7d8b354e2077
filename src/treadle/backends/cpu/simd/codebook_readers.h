// As word_readers.h, for the formats of quant/codebook_packing.h. Indices, entries and signs travel two to a lane, one
// in each 16 bits.
#pragma once

#include "treadle/backends/cpu/simd/word_readers.h"
#include "treadle/quant/codebooks.h"

namespace treadle::cpu::TREADLE_SET {

#if defined(TREADLE_AVX512) || defined(TREADLE_AMX)

// A permutation looks in 64 entries, and a tree of them is quicker than a gather.
template <int count>
TREADLE_INLINE Ints entries_at(const uint16_t* entries, Ints indices) {
  if constexpr (count == 64) {
    return ints(_mm512_permutex2var_epi16(load<__m512i>(entries), raw(indices), load<__m512i>(entries + 32)));
  } else {
    const Ints low = entries_at<count / 2>(entries, indices);
    const Ints high = entries_at<count / 2>(entries + count / 2, indices);
    return ints(_mm512_mask_blend_epi16(_mm512_test_epi16_mask(raw(indices), _mm512_set1_epi16(count / 2)), raw(low),
                                        raw(high)));
  }
}

#elif defined(TREADLE_AVX2)

template <int count>
TREADLE_INLINE Ints entries_at(const uint16_t* entries, Ints indices) {
  const auto* words = reinterpret_cast<const int*>(entries);
  return (ints(_mm256_i32gather_epi32(words, raw(indices & 0xFFFF), 2)) & 0xFFFF) |
         shift(ints(_mm256_i32gather_epi32(words, raw(shift(indices, -16)), 2)), 16);
}

#else

template <int count>
TREADLE_INLINE Ints entries_at(const uint16_t* entries, Ints indices) {
  auto halves = __builtin_bit_cast(Pairs, indices);
  TREADLE_UNROLL
  for (int i = 0; i < 2 * lanes; ++i) halves[i] = entries[halves[i]];
  return __builtin_bit_cast(Ints, halves);
}

#endif

template <int count>
TREADLE_INLINE Ints entries_of(const quant::Codebook<count>& book, Ints indices) {
  return entries_at<count>(book.entries, indices);
}

/// Two neighbouring fields of `count` bits, from bit `first`.
TREADLE_INLINE Ints two_fields(Ints words, int first, int count) {
  return bits_at(words, first, count) | shift(bits_at(words, first + count, count), 16);
}

/// Adds to each seven signs the eighth, which makes their number even.
TREADLE_INLINE Ints even_signs(Ints sevens) {
  Ints parity = sevens ^ shift(sevens, 4);
  parity ^= shift(parity, 2);
  return sevens | ((parity ^ shift(parity, 1)) & 0x00800080);
}

/// One quad's signs out of twice eight, in bit 3 of each byte.
TREADLE_INLINE Ints quad_signs(Ints signs, int quad) {
  return bits_at(signs, quad / 2 * 16 + quad % 2 * 4, 4) * 0x01020408 & 8 * each_byte;
}

/// The nibbles of the first or the second entry, one in each byte.
TREADLE_INLINE Ints nibbles_of(Ints entries, int which) {
  const Ints entry = bits_at(entries, 16 * which, 16);
  return entry | shift(entry, 12);
}

/// `eighths` is what the format's scale factor counts.
template <int block_bytes, CodeKind kind, int eighths = 1>
struct CodebookReader : WordReader<block_bytes, kind> {
  TREADLE_INLINE Floats factor(int half) const {
    return WordReader<block_bytes, kind>::factor(half) * (0.125f * eighths);
  }

  /// From two entries of eight values. `signs(quad)` gives bit 3 of each byte.
  template <class Signs>
  TREADLE_INLINE Run of_octets(Ints entries, Signs signs, Ints stored_scale) const {
    Run run;
    TREADLE_UNROLL
    for (int quad = 0; quad < 4; ++quad) {
      run.quads[quad] = look_up(this->levels, byte_bits(nibbles_of(entries, quad / 2), quad % 2 * 2, 2) | signs(quad));
    }
    run.scale = scale_of(stored_scale);
    return run;
  }

  TREADLE_INLINE Run of_signed_octets(Ints entries, Ints signs, Ints stored_scale) const {
    return of_octets(entries, [signs](int quad) { return quad_signs(signs, quad); }, stored_scale);
  }

  /// From the entries of quads 0 and 2, and those of quads 1 and 3.
  TREADLE_INLINE Run of_quads(Ints even, Ints odd, Ints signs, Ints stored_scale) const {
    Run run;
    TREADLE_UNROLL
    for (int quad = 0; quad < 4; ++quad) {
      const Ints ranks = byte_bits(nibbles_of(quad % 2 == 0 ? even : odd, quad / 2), 0, 3);
      run.quads[quad] = look_up(this->levels, ranks | quad_signs(signs, quad));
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
  TREADLE_INLINE Run run(int index, int half) const {
    const Ints indices = two_fields(word(index / 2 * 2, half), index % 2 * 16, 8);
    const Ints rest = word(index / 2 * 2 + 1, half);
    return of_signed_octets(entries_of(quant::iq2_xxs_codebook, indices),
                            even_signs(two_fields(rest, index % 2 * 14, 7)), shift(rest, -28));
  }
};

template <>
struct Reader<DType::iq2_xs> : CodebookReader<74, CodeKind::wide> {
  TREADLE_INLINE Run run(int index, int half) const {
    const Ints both = word(index, half);
    return of_signed_octets(entries_of(quant::iq2_xs_codebook, both & 0x01FF01FF),
                            even_signs(shift(both, -9) & 0x007F007F),
                            bits_at(word(16 + index / 8, half), index % 8 * 4, 4));
  }
};

template <>
struct Reader<DType::iq2_s> : CodebookReader<82, CodeKind::wide> {
  TREADLE_INLINE Run run(int index, int half) const {
    const Ints indices = two_fields(word(index / 2, half), index % 2 * 16, 8) |
                         shift(two_fields(word(16 + index / 8, half), index % 8 * 4, 2), 8);
    return of_signed_octets(entries_of(quant::iq2_s_codebook, indices),
                            two_fields(word(8 + index / 2, half), index % 2 * 16, 8),
                            bits_at(word(18 + index / 8, half), index % 8 * 4, 4));
  }
};

template <>
struct Reader<DType::iq3_xxs> : CodebookReader<98, CodeKind::wide_paired, 2> {
  TREADLE_INLINE Run run(int index, int half) const {
    const Ints indices = word(index, half);
    const Ints rest = word(16 + index / 2, half);
    return of_quads(entries_of(quant::iq3_xxs_codebook, indices & 0x00FF00FF),
                    entries_of(quant::iq3_xxs_codebook, shift(indices, -8) & 0x00FF00FF),
                    even_signs(two_fields(rest, index % 2 * 14, 7)), shift(rest, -28));
  }
};

template <>
struct Reader<DType::iq3_s> : CodebookReader<110, CodeKind::centred, 8> {
  TREADLE_INLINE Run run(int index, int half) const {
    const Ints low = word(index, half);
    const Ints ninths = two_fields(word(16 + index / 8, half), index % 8 * 4, 2);
    return of_quads(entries_of(quant::iq3_s_codebook, (low & 0x00FF00FF) | (shift(ninths, 8) & 0x01000100)),
                    entries_of(quant::iq3_s_codebook, (shift(low, -8) & 0x00FF00FF) | (shift(ninths, 7) & 0x01000100)),
                    two_fields(word(18 + index / 2, half), index % 2 * 16, 8),
                    bits_at(word(26, half), index / 2 * 4, 4));
  }
};

/// Bit `bit` of each lane, in bit 3 of all its bytes.
TREADLE_INLINE Ints shared_sign(Ints words, int bit) { return -bits_at(words, bit, 1) & 8 * each_byte; }

template <>
struct Reader<DType::iq1_s> : CodebookReader<50, CodeKind::centred> {
  TREADLE_INLINE Run run(int index, int half) const {
    const Ints rest = bits_at(word(8 + index / 4, half), index / 2 % 2 * 16, 16);
    const Ints indices =
        two_fields(word(index / 2, half), index % 2 * 16, 8) | shift(two_fields(rest, index % 2 * 6, 3), 8);
    return of_octets(
        entries_of(quant::iq1_codebook, indices), [rest](int) { return shared_sign(rest, 15); }, bits_at(rest, 12, 3));
  }
};

template <>
struct Reader<DType::iq1_m> : CodebookReader<56, CodeKind::centred> {
  TREADLE_INLINE Run run(int index, int half) const {
    const Ints rest = two_fields(word(8 + index / 4, half), index % 4 * 8, 4);
    const Ints indices = two_fields(word(index / 2, half), index % 2 * 16, 8) | shift(rest & 0x00070007, 8);
    return of_octets(
        entries_of(quant::iq1_codebook, indices), [rest](int quad) { return shared_sign(rest, quad / 2 * 16 + 3); },
        bits_at(word(12 + index / 8, half), index / 4 % 2 * 16 + index % 4 * 3, 3));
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
