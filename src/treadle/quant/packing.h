// The bit packing of each block format, for the host and for a GPU. It runs over every weight at load, so each loop has
// a fixed count and reads and writes memory that cannot overlap: that is what the compiler needs to vectorize it at
// -O2.
#pragma once

#include <cstring>

#include "treadle/quant/block_format.h"

#ifdef __CUDACC__
#define TREADLE_ANYWHERE __host__ __device__ inline
#else
#define TREADLE_ANYWHERE inline
#endif

namespace treadle::quant {

/// The fields of BlockFormat as constants, and `unpack`.
template <DType dtype>
struct Packing;

namespace packing {

using Bytes = const uint8_t* __restrict;
using Codes = uint8_t* __restrict;

template <int block_values, int block_bytes, int values_in_group, int code_bits, bool has_minimums>
struct Fields {
  static constexpr int values = block_values;
  static constexpr int bytes = block_bytes;
  static constexpr int group_values = values_in_group;
  static constexpr int bits = code_bits;
  static constexpr bool affine = has_minimums;
  static constexpr int zero = affine ? 0 : 1 << (bits - 1);
  static constexpr int largest_scale = values == group_values ? 1 : affine ? 63 : 127;
  static constexpr float unit = 1;
  static constexpr bool looks_up = false;
  static constexpr bool exponent_scale = false;
};

TREADLE_ANYWHERE const uint8_t* unsigned_bytes(const std::byte* bytes) {
  return reinterpret_cast<const uint8_t*>(bytes);
}

template <class Word>
TREADLE_ANYWHERE Word load(const std::byte* bytes) {
  Word word;
  memcpy(&word, bytes, sizeof word);
  return word;
}

/// Byte i holds code i in its low half and code i + count in its high half.
template <int count>
TREADLE_ANYWHERE void split_nibbles(Bytes packed, Codes codes) {
  for (int i = 0; i < count; ++i) {
    codes[i] = packed[i] & 15;
    codes[i + count] = packed[i] >> 4;
  }
}

/// Q4_0, Q4_1, Q5_0 and Q5_1: f16 scale | f16 offset if affine | 32 fifth bits if there are five | 16 bytes of nibbles.
template <int bits, bool affine>
struct Small : Fields<32, (affine ? 4 : 2) + 4 * bits, 32, bits, affine> {
  static TREADLE_ANYWHERE void unpack(const std::byte* __restrict block, UnpackedBlock& __restrict out) {
    out.scale_factor = load<uint16_t>(block);
    out.scales[0] = 1;
    if constexpr (affine) {
      out.minimum_factor = load<uint16_t>(block + 2) ^ 0x8000;  // the file's offset is added, a minimum subtracted
      out.minimums[0] = 1;
    }
    const uint8_t* rest = unsigned_bytes(block) + (affine ? 4 : 2);
    split_nibbles<16>(rest + (bits == 5 ? 4 : 0), out.codes);
    for (ptrdiff_t i = 0; bits == 5 && i < 4; ++i) {
      // Byte j of the product keeps bit j, and adding 127 carries that to its top bit.
      const uint64_t spread = (rest[i] * 0x0101010101010101ULL & 0x8040201008040201) + 0x7F7F7F7F7F7F7F7F;
      const uint64_t codes =
          load<uint64_t>(reinterpret_cast<std::byte*>(out.codes + 8 * i)) | (spread >> 3 & 0x1010101010101010);
      memcpy(out.codes + 8 * i, &codes, sizeof codes);
    }
  }
};

/// Q4_K and Q5_K: f16 scale | f16 minimum | 12 bytes of group scales | 256 fifth bits if there are five | 128 bytes of
/// nibbles, 32 for each pair of groups.
template <int bits>
struct AffineSuper : Fields<256, 16 + 32 * bits, 32, bits, true> {
  static TREADLE_ANYWHERE void unpack(const std::byte* __restrict block, UnpackedBlock& __restrict out) {
    out.scale_factor = load<uint16_t>(block);
    out.minimum_factor = load<uint16_t>(block + 2);
    const uint64_t scales = six_bits(load<uint32_t>(block + 4), load<uint32_t>(block + 12));
    const uint64_t minimums = six_bits(load<uint32_t>(block + 8), load<uint32_t>(block + 12) >> 4);
    memcpy(out.scales, &scales, sizeof scales);
    memcpy(out.minimums, &minimums, sizeof minimums);
    const uint8_t* rest = unsigned_bytes(block) + 16;
    if constexpr (bits == 4) {
      for (ptrdiff_t pair = 0; pair < 4; ++pair) split_nibbles<32>(rest + 32 * pair, out.codes + 64 * pair);
    } else {
      unpack_five_bits<0>(rest + 32, rest, out.codes);
      unpack_five_bits<1>(rest + 32, rest, out.codes);
      unpack_five_bits<2>(rest + 32, rest, out.codes);
      unpack_five_bits<3>(rest + 32, rest, out.codes);
    }
  }

  /// Eight numbers of six bits. Those of groups 0-3 are the low bits of `word`. Those of groups 4-7 take their low four
  /// bits from `nibbles`, and their high two from the top of `word`.
  static TREADLE_ANYWHERE uint64_t six_bits(uint32_t word, uint32_t nibbles) {
    return (word & 0x3f3f3f3f) | uint64_t{(nibbles & 0x0f0f0f0f) | (word >> 2 & 0x30303030)} << 32;
  }

  /// Groups 2 * pair and 2 * pair + 1 of Q5_K. Bit g of high[i] belongs to code i of group g.
  template <int pair>
  static TREADLE_ANYWHERE void unpack_five_bits(Bytes low, Bytes high, Codes codes) {
    for (int i = 0; i < 32; ++i) {
      codes[64 * pair + i] = (low[32 * pair + i] & 15) | ((high[i] & 1 << 2 * pair) != 0 ? 16 : 0);
      codes[64 * pair + 32 + i] = (low[32 * pair + i] >> 4) | ((high[i] & 2 << 2 * pair) != 0 ? 16 : 0);
    }
  }
};

/// f16 scale | 32 signed bytes.
struct EightBits : Fields<32, 34, 32, 8, false> {
  static TREADLE_ANYWHERE void unpack(const std::byte* __restrict block, UnpackedBlock& __restrict out) {
    out.scale_factor = load<uint16_t>(block);
    out.scales[0] = 1;
    for (int i = 0; i < 32; ++i) out.codes[i] = unsigned_bytes(block)[2 + i] ^ 0x80;
  }
};

/// 128 bytes of nibbles | 64 bytes of bit pairs | 16 signed group scales | f16 scale.
struct SixBits : Fields<256, 210, 16, 6, false> {
  static TREADLE_ANYWHERE void unpack(const std::byte* __restrict block, UnpackedBlock& __restrict out) {
    const uint8_t* packed = unsigned_bytes(block);
    unpack_half(packed, packed + 128, out.codes);
    unpack_half(packed + 64, packed + 160, out.codes + 128);
    memcpy(out.scales, block + 192, 16);
    out.scale_factor = load<uint16_t>(block + 208);
  }

  /// 128 codes, from 64 bytes of nibbles and 32 bytes of bit pairs.
  static TREADLE_ANYWHERE void unpack_half(Bytes low, Bytes high, Codes codes) {
    for (int i = 0; i < 32; ++i) {
      codes[i] = (low[i] & 15) | (high[i] << 4 & 0x30);
      codes[i + 32] = (low[i + 32] & 15) | (high[i] << 2 & 0x30);
      codes[i + 64] = (low[i] >> 4) | (high[i] & 0x30);
      codes[i + 96] = (low[i + 32] >> 4) | (high[i] >> 2 & 0x30);
    }
  }
};

/// The scale's exponent | 16 bytes of nibbles.
struct FourBitFloats : Fields<32, 17, 32, 4, false> {
  static constexpr int zero = 12;
  static constexpr bool looks_up = true;
  static constexpr bool exponent_scale = true;
  /// Twice the values of a 4-bit float (a sign, two bits of exponent and one of mantissa), plus 12.
  static constexpr uint8_t levels[16] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};

  static TREADLE_ANYWHERE void unpack(const std::byte* __restrict block, UnpackedBlock& __restrict out) {
    out.scale_factor = unsigned_bytes(block)[0];
    out.scales[0] = 1;
    split_nibbles<16>(unsigned_bytes(block) + 1, out.codes);
  }
};

}  // namespace packing

template <>
struct Packing<DType::q4_0> : packing::Small<4, false> {};
template <>
struct Packing<DType::q4_1> : packing::Small<4, true> {};
template <>
struct Packing<DType::q5_0> : packing::Small<5, false> {};
template <>
struct Packing<DType::q5_1> : packing::Small<5, true> {};
template <>
struct Packing<DType::q8_0> : packing::EightBits {};
template <>
struct Packing<DType::q4_k> : packing::AffineSuper<4> {};
template <>
struct Packing<DType::q5_k> : packing::AffineSuper<5> {};
template <>
struct Packing<DType::q6_k> : packing::SixBits {};
template <>
struct Packing<DType::mxfp4> : packing::FourBitFloats {};

}  // namespace treadle::quant
