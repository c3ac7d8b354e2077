// packing.h and narrow_packing.h describe each layout.
#include "treadle/quant/pack.h"

#include <cstring>

#include "treadle/base/format.h"

namespace treadle::quant {
namespace {

using Codes = const uint8_t* __restrict;
using Bytes = uint8_t* __restrict;

void store(uint16_t half, uint8_t* bytes) { std::memcpy(bytes, &half, sizeof half); }

template <int count>
void join_nibbles(Codes codes, Bytes packed) {
  for (int i = 0; i < count; ++i) packed[i] = (codes[i] & 15) | codes[i + count] << 4;
}

void pack_small(const BlockFormat& format, const UnpackedBlock& block, Bytes bytes) {
  store(block.scale_factor, bytes);
  if (format.affine) store(block.minimum_factor ^ 0x8000, bytes + 2);
  bytes += format.affine ? 4 : 2;
  for (ptrdiff_t i = 0; format.bits == 5 && i < 4; ++i) {
    uint64_t codes = 0;
    std::memcpy(&codes, block.codes + 8 * i, sizeof codes);
    *bytes++ = (codes >> 4 & 0x0101010101010101) * 0x0102040810204080 >> 56;  // byte j's bit lands on bit 56 + j
  }
  join_nibbles<16>(block.codes, bytes);
}

void pack_affine_super(const BlockFormat& format, const UnpackedBlock& block, Bytes bytes) {
  store(block.scale_factor, bytes);
  store(block.minimum_factor, bytes + 2);
  for (int group = 0; group < 4; ++group) {
    bytes[4 + group] = block.scales[group] | (block.scales[group + 4] & 0x30) << 2;
    bytes[8 + group] = block.minimums[group] | (block.minimums[group + 4] & 0x30) << 2;
    bytes[12 + group] = (block.scales[group + 4] & 15) | block.minimums[group + 4] << 4;
  }
  bytes += 16;
  if (format.bits == 5) {
    std::memset(bytes, 0, 32);
    for (int group = 7; group >= 0; --group) {
      for (int i = 0; i < 32; ++i) bytes[i] = 2 * bytes[i] + (block.codes[32 * group + i] >> 4);
    }
    bytes += 32;
  }
  for (ptrdiff_t pair = 0; pair < 4; ++pair) join_nibbles<32>(block.codes + 64 * pair, bytes + 32 * pair);
}

void pack_six_bits(const UnpackedBlock& block, Bytes bytes) {
  for (ptrdiff_t half = 0; half < 2; ++half) {
    const Codes codes = block.codes + 128 * half;
    join_nibbles<64>(codes, bytes + 64 * half);
    for (int i = 0; i < 32; ++i) {
      bytes[128 + 32 * half + i] =
          codes[i] >> 4 | (codes[i + 32] & 0x30) >> 2 | (codes[i + 64] & 0x30) | (codes[i + 96] & 0x30) << 2;
    }
  }
  std::memcpy(bytes + 192, block.scales, 16);
  store(block.scale_factor, bytes + 208);
}

void join_bit_pairs(Codes codes, Bytes packed) {
  for (int half = 0; half < 2; ++half, codes += 128, packed += 32) {
    for (int i = 0; i < 32; ++i) {
      packed[i] = (codes[i] & 3) | (codes[i + 32] & 3) << 2 | (codes[i + 64] & 3) << 4 | codes[i + 96] << 6;
    }
  }
}

void pack_two_bits(const UnpackedBlock& block, Bytes bytes) {
  for (int group = 0; group < 16; ++group) bytes[group] = block.scales[group] | block.minimums[group] << 4;
  join_bit_pairs(block.codes, bytes + 16);
  store(block.scale_factor, bytes + 80);
  store(block.minimum_factor, bytes + 82);
}

void pack_three_bits(const UnpackedBlock& block, Bytes bytes) {
  std::memset(bytes, 0, 108);
  for (int bit = 7; bit >= 0; --bit) {
    for (int i = 0; i < 32; ++i) bytes[i] = 2 * bytes[i] + (block.codes[32 * bit + i] >> 2);
  }
  join_bit_pairs(block.codes, bytes + 32);
  for (int group = 0; group < 16; ++group) {
    const int scale = block.scales[group] + 32;
    bytes[96 + group % 8] |= (scale & 15) << group / 8 * 4;
    bytes[104 + group % 4] |= scale >> 4 << group / 4 * 2;
  }
  store(block.scale_factor, bytes + 108);
}

void pack_uneven_super(const UnpackedBlock& block, Bytes bytes) {
  store(block.scale_factor, bytes);
  std::memset(bytes + 2, 0, 6);
  for (ptrdiff_t group = 0; group < 8; ++group) {
    const int scale = block.scales[group] + 32;
    bytes[2 + group / 4] |= scale >> 4 << group % 4 * 2;
    bytes[4 + group / 2] |= (scale & 15) << group % 2 * 4;
    join_nibbles<16>(block.codes + 32 * group, bytes + 8 + 16 * group);
  }
}

}  // namespace

void pack(const BlockFormat& format, const UnpackedBlock& block, std::byte* bytes) {
  auto* out = reinterpret_cast<uint8_t*>(bytes);
  switch (format.dtype) {
    case DType::q2_k: return pack_two_bits(block, out);
    case DType::q3_k: return pack_three_bits(block, out);
    case DType::iq4_xs: return pack_uneven_super(block, out);
    case DType::iq4_nl:
    case DType::q4_0:
    case DType::q4_1:
    case DType::q5_0:
    case DType::q5_1: return pack_small(format, block, out);
    case DType::q8_0:
      store(block.scale_factor, out);
      for (int i = 0; i < format.values; ++i) out[2 + i] = block.codes[i] ^ 0x80;
      return;
    case DType::q4_k:
    case DType::q5_k: return pack_affine_super(format, block, out);
    case DType::q6_k: return pack_six_bits(block, out);
    default: fail(ErrorKind::unsupported, "Blocks of {} cannot be packed.", name(format.dtype));
  }
}

}  // namespace treadle::quant
