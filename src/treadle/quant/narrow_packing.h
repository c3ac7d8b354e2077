// As packing.h, for the formats of two and three bits and for those with sixteen uneven levels.
#pragma once

#include "treadle/quant/packing.h"

namespace treadle::quant {
namespace packing {

/// 256 codes of two bits. In each half, byte i holds codes i, i + 32, i + 64 and i + 96.
TREADLE_ANYWHERE void split_bit_pairs(Bytes packed, Codes codes) {
  for (int half = 0; half < 2; ++half, packed += 32, codes += 128) {
    for (int i = 0; i < 32; ++i) {
      codes[i] = packed[i] & 3;
      codes[i + 32] = packed[i] >> 2 & 3;
      codes[i + 64] = packed[i] >> 4 & 3;
      codes[i + 96] = packed[i] >> 6;
    }
  }
}

/// Q2_K: 16 bytes, each a group's scale under its minimum | 64 bytes of bit pairs | f16 scale | f16 minimum.
struct TwoBits : Fields<256, 84, 16, 2, true> {
  static constexpr int largest_scale = 15;

  static TREADLE_ANYWHERE void unpack(const std::byte* __restrict block, UnpackedBlock& __restrict out) {
    const uint8_t* packed = unsigned_bytes(block);
    for (int group = 0; group < 16; ++group) {
      out.scales[group] = static_cast<int8_t>(packed[group] & 15);
      out.minimums[group] = packed[group] >> 4;
    }
    split_bit_pairs(packed + 16, out.codes);
    out.scale_factor = load<uint16_t>(block + 80);
    out.minimum_factor = load<uint16_t>(block + 82);
  }
};

/// Q3_K: 32 bytes of third bits, where bit g of byte i belongs to code 32 g + i | 64 bytes of bit pairs | the low
/// nibbles of 16 scales | their high bit pairs | f16 scale. A scale is stored plus 32.
struct ThreeBits : Fields<256, 110, 16, 3, false> {
  static constexpr int largest_scale = 31;

  static TREADLE_ANYWHERE void unpack(const std::byte* __restrict block, UnpackedBlock& __restrict out) {
    const uint8_t* packed = unsigned_bytes(block);
    split_bit_pairs(packed + 32, out.codes);
    for (int bit = 0; bit < 8; ++bit) {
      const auto mask = static_cast<uint8_t>(1 << bit);
      for (int i = 0; i < 32; ++i) out.codes[32 * bit + i] |= (packed[i] & mask) != 0 ? 4 : 0;
    }
    for (int group = 0; group < 16; ++group) {
      const int low = packed[96 + group % 8] >> group / 8 * 4 & 15;
      const int high = packed[104 + group % 4] >> group / 4 * 2 & 3;
      out.scales[group] = static_cast<int8_t>((low | high << 4) - 32);
    }
    out.scale_factor = load<uint16_t>(block + 108);
  }
};

/// TQ2_0: 64 bytes of bit pairs | f16 scale.
struct TernaryPairs : Fields<256, 66, 256, 2, false> {
  static constexpr int zero = 1;

  static TREADLE_ANYWHERE void unpack(const std::byte* __restrict block, UnpackedBlock& __restrict out) {
    split_bit_pairs(unsigned_bytes(block), out.codes);
    out.scales[0] = 1;
    out.scale_factor = load<uint16_t>(block + 64);
  }
};

/// TQ1_0: 32 and then 16 bytes of five digits | 4 bytes of four digits | f16 scale.
struct TernaryDigits : Fields<256, 54, 256, 2, false> {
  static constexpr int zero = 1;

  static TREADLE_ANYWHERE void unpack(const std::byte* __restrict block, UnpackedBlock& __restrict out) {
    split_digits<32, 5>(unsigned_bytes(block), out.codes);
    split_digits<16, 5>(unsigned_bytes(block) + 32, out.codes + 160);
    split_digits<4, 4>(unsigned_bytes(block) + 48, out.codes + 240);
    out.scales[0] = 1;
    out.scale_factor = load<uint16_t>(block + 52);
  }

  /// Byte i is a fraction of 256, whose digits in base 3 are codes i, i + count, ...
  template <int count, int digits>
  static TREADLE_ANYWHERE void split_digits(Bytes packed, Codes codes) {
    for (int digit = 0, power = 1; digit < digits; ++digit, power *= 3) {
      for (int i = 0; i < count; ++i) codes[digit * count + i] = static_cast<uint8_t>(packed[i] * power) * 3 >> 8;
    }
  }
};

/// Levels from -127 to 113, which lie closer together near zero.
template <int block_values, int block_bytes>
struct Uneven : Fields<block_values, block_bytes, 32, 4, false> {
  static constexpr int zero = 128;
  static constexpr bool looks_up = true;
  static constexpr uint8_t levels[16] = {1, 24, 45, 63, 79, 93, 106, 118, 129, 141, 153, 166, 181, 197, 217, 241};
};

/// IQ4_NL: laid out as Q4_0.
struct UnevenSmall : Uneven<32, 18> {
  static TREADLE_ANYWHERE void unpack(const std::byte* block, UnpackedBlock& out) {
    Small<4, false>::unpack(block, out);
  }
};

/// IQ4_XS: f16 scale | the high bit pairs of 8 scales | their low nibbles | 16 bytes of nibbles for each group. A scale
/// is stored plus 32.
struct UnevenSuper : Uneven<256, 136> {
  static constexpr int largest_scale = 31;

  static TREADLE_ANYWHERE void unpack(const std::byte* __restrict block, UnpackedBlock& __restrict out) {
    out.scale_factor = load<uint16_t>(block);
    const uint32_t high = load<uint16_t>(block + 2);
    const auto low = load<uint32_t>(block + 4);
    for (ptrdiff_t group = 0; group < 8; ++group) {
      out.scales[group] = static_cast<int8_t>(((low >> 4 * group & 15) | (high >> 2 * group & 3) << 4) - 32);
      split_nibbles<16>(unsigned_bytes(block) + 8 + 16 * group, out.codes + 32 * group);
    }
  }
};

}  // namespace packing

template <>
struct Packing<DType::q2_k> : packing::TwoBits {};
template <>
struct Packing<DType::q3_k> : packing::ThreeBits {};
template <>
struct Packing<DType::tq1_0> : packing::TernaryDigits {};
template <>
struct Packing<DType::tq2_0> : packing::TernaryPairs {};
template <>
struct Packing<DType::iq4_nl> : packing::UnevenSmall {};
template <>
struct Packing<DType::iq4_xs> : packing::UnevenSuper {};

}  // namespace treadle::quant
