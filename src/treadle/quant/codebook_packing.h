// As packing.h, for the formats that store an index into a codebook for each four or eight values. Unpacked, a code is
// the rank of a magnitude, plus 8 for a negative value. A scale s is stored as (s - 1) / 2.
#pragma once

#include <bit>

#include "treadle/quant/codebooks.h"
#include "treadle/quant/packing.h"

namespace treadle::quant {
namespace packing {

/// `centre` is 32 where the levels fit six bits, and otherwise 128.
template <int block_bytes, int values_in_group, int centre, int... magnitudes>
struct Coded : Fields<256, block_bytes, values_in_group, 4, false> {
  static constexpr int zero = centre;
  static constexpr int largest_scale = 31;
  static constexpr bool looks_up = true;
  static constexpr uint8_t levels[16] = {(centre + magnitudes)..., (centre - magnitudes)...};
};

template <int block_bytes, int values_in_group>
struct TwoBitCoded : Coded<block_bytes, values_in_group, 128, 8, 25, 43, 0, 0, 0, 0, 0> {
  static constexpr float unit = 0.125F;
};

/// Values are -1, 0 or 1 plus an eighth. The sign bit makes that less an eighth.
template <int block_bytes, int values_in_group>
struct OneBitCoded : Fields<256, block_bytes, values_in_group, 4, false> {
  static constexpr int zero = 32;
  static constexpr int largest_scale = 15;
  static constexpr float unit = 0.125F;
  static constexpr bool looks_up = true;
  static constexpr uint8_t levels[16] = {25, 33, 41, 32, 32, 32, 32, 32, 23, 31, 39, 32, 32, 32, 32, 32};
};

/// Four codes, from ranks in the low bits of an entry's nibbles and the low four bits of `signs`.
inline void write_quad(uint32_t entry, uint32_t signs, uint8_t* codes) {
  const uint32_t word = ((entry | entry << 12) & 0x07070707) | ((signs & 15) * 0x01020408 & 0x08080808);
  memcpy(codes, &word, sizeof word);
}

inline void write_octet(uint32_t entry, uint32_t signs, uint8_t* codes) {
  write_quad(entry & 0x3333, signs, codes);
  write_quad(entry >> 2 & 0x3333, signs >> 4, codes + 4);
}

/// Eight signs from the low seven bits: the last makes the number of negative values even.
inline uint32_t even_signs(uint32_t bits) { return (bits & 127) | (std::popcount(bits & 127) & 1) << 7; }

inline int8_t odd_scale(uint32_t stored) { return static_cast<int8_t>(2 * stored + 1); }

inline void split_odd_scales(const uint8_t* nibbles, int count, int8_t* scales) {
  for (int i = 0; i < count; ++i) scales[i] = odd_scale(nibbles[i / 2] >> i % 2 * 4 & 15);
}

}  // namespace packing

/// f16 scale | for each group, four indices and a word with four times seven signs under its scale.
template <>
struct Packing<DType::iq2_xxs> : packing::TwoBitCoded<66, 32> {
  static void unpack(const std::byte* block, UnpackedBlock& out) {
    using namespace packing;
    out.scale_factor = load<uint16_t>(block);
    for (ptrdiff_t group = 0; group < 8; ++group) {
      const uint8_t* indices = unsigned_bytes(block) + 2 + 8 * group;
      const auto word = load<uint32_t>(block + 6 + 8 * group);
      out.scales[group] = odd_scale(word >> 28);
      for (ptrdiff_t i = 0; i < 4; ++i) {
        write_octet(iq2_xxs_codebook.entries[indices[i]], even_signs(word >> 7 * i), out.codes + 32 * group + 8 * i);
      }
    }
  }
};

/// f16 scale | 32 times an index of nine bits under seven signs | 16 nibbles of scales.
template <>
struct Packing<DType::iq2_xs> : packing::TwoBitCoded<74, 16> {
  static void unpack(const std::byte* block, UnpackedBlock& out) {
    using namespace packing;
    out.scale_factor = load<uint16_t>(block);
    split_odd_scales(unsigned_bytes(block) + 66, 16, out.scales);
    for (ptrdiff_t i = 0; i < 32; ++i) {
      const auto half = load<uint16_t>(block + 2 + 2 * i);
      write_octet(iq2_xs_codebook.entries[half & 511], even_signs(half >> 9), out.codes + 8 * i);
    }
  }
};

/// f16 scale | the low bytes of 32 indices | 256 signs | the indices' high bit pairs | 16 nibbles of scales.
template <>
struct Packing<DType::iq2_s> : packing::TwoBitCoded<82, 16> {
  static void unpack(const std::byte* block, UnpackedBlock& out) {
    using namespace packing;
    out.scale_factor = load<uint16_t>(block);
    const uint8_t* rest = unsigned_bytes(block) + 2;
    split_odd_scales(rest + 72, 16, out.scales);
    for (ptrdiff_t i = 0; i < 32; ++i) {
      const int index = rest[i] | (rest[64 + i / 4] >> i % 4 * 2 & 3) << 8;
      write_octet(iq2_s_codebook.entries[index], rest[32 + i], out.codes + 8 * i);
    }
  }
};

/// f16 scale | 64 indices | for each group, a word with four times seven signs under its scale.
template <>
struct Packing<DType::iq3_xxs> : packing::Coded<98, 32, 128, 4, 12, 20, 28, 36, 44, 52, 62> {
  static constexpr float unit = 0.25F;

  static void unpack(const std::byte* block, UnpackedBlock& out) {
    using namespace packing;
    out.scale_factor = load<uint16_t>(block);
    for (ptrdiff_t group = 0; group < 8; ++group) {
      const uint8_t* indices = unsigned_bytes(block) + 2 + 8 * group;
      const auto word = load<uint32_t>(block + 66 + 4 * group);
      out.scales[group] = odd_scale(word >> 28);
      for (ptrdiff_t i = 0; i < 8; ++i) {
        write_quad(iq3_xxs_codebook.entries[indices[i]], even_signs(word >> i / 2 * 7) >> i % 2 * 4,
                   out.codes + 32 * group + 4 * i);
      }
    }
  }
};

/// f16 scale | the low bytes of 64 indices | their ninth bits | 256 signs | 8 nibbles of scales.
template <>
struct Packing<DType::iq3_s> : packing::Coded<110, 32, 32, 1, 3, 5, 7, 9, 11, 13, 15> {
  static void unpack(const std::byte* block, UnpackedBlock& out) {
    using namespace packing;
    out.scale_factor = load<uint16_t>(block);
    const uint8_t* rest = unsigned_bytes(block) + 2;
    split_odd_scales(rest + 104, 8, out.scales);
    for (ptrdiff_t i = 0; i < 64; ++i) {
      const int index = rest[i] | (rest[64 + i / 8] >> i % 8 & 1) << 8;
      write_quad(iq3_s_codebook.entries[index], rest[72 + i / 2] >> i % 2 * 4, out.codes + 4 * i);
    }
  }
};

/// f16 scale | the low bytes of 32 indices | for each group 16 bits: four indices' high three, three of scale, a sign.
template <>
struct Packing<DType::iq1_s> : packing::OneBitCoded<50, 32> {
  static void unpack(const std::byte* block, UnpackedBlock& out) {
    using namespace packing;
    out.scale_factor = load<uint16_t>(block);
    for (ptrdiff_t group = 0; group < 8; ++group) {
      const uint32_t high = load<uint16_t>(block + 34 + 2 * group);
      out.scales[group] = odd_scale(high >> 12 & 7);
      for (ptrdiff_t i = 0; i < 4; ++i) {
        const uint32_t index = unsigned_bytes(block)[2 + 4 * group + i] | (high >> 3 * i & 7) << 8;
        write_octet(iq1_codebook.entries[index], 255 * (high >> 15), out.codes + 32 * group + 8 * i);
      }
    }
  }
};

/// The low bytes of 32 indices | a nibble for each, with its high three bits under a sign | four times 16 bits: four
/// scales of three bits under a nibble of the f16 scale.
template <>
struct Packing<DType::iq1_m> : packing::OneBitCoded<56, 16> {
  static void unpack(const std::byte* block, UnpackedBlock& out) {
    using namespace packing;
    out.scale_factor = 0;
    for (ptrdiff_t part = 0; part < 4; ++part) {
      const uint32_t scales = load<uint16_t>(block + 48 + 2 * part);
      out.scale_factor |= scales >> 12 << 4 * part;
      for (ptrdiff_t i = 0; i < 4; ++i) out.scales[4 * part + i] = odd_scale(scales >> 3 * i & 7);
    }
    const uint8_t* packed = unsigned_bytes(block);
    for (ptrdiff_t i = 0; i < 32; ++i) {
      const uint32_t high = packed[32 + i / 2] >> i % 2 * 4 & 15;
      write_octet(iq1_codebook.entries[packed[i] | (high & 7) << 8], 255 * (high >> 3), out.codes + 8 * i);
    }
  }
};

}  // namespace treadle::quant
