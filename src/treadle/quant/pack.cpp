// packing.h describes each layout.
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

}  // namespace

void pack(const BlockFormat& format, const UnpackedBlock& block, std::byte* bytes) {
  auto* out = reinterpret_cast<uint8_t*>(bytes);
  switch (format.dtype) {
    case DType::q4_0:
    case DType::q4_1:
    case DType::q5_0:
    case DType::q5_1: return pack_small(format, block, out);
    case DType::q4_k:
    case DType::q5_k: return pack_affine_super(format, block, out);
    case DType::q6_k: return pack_six_bits(block, out);
    default: fail(ErrorKind::unsupported, "Blocks of {} cannot be packed.", name(format.dtype));
  }
}

}  // namespace treadle::quant
