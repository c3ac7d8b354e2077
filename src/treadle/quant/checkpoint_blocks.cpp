#include "treadle/quant/checkpoint_blocks.h"

#include <array>
#include <cstring>

#include "treadle/base/format.h"
#include "treadle/quant/codec.h"

namespace treadle::quant {
namespace {

void decode_block(const Int4Block& block, float* __restrict values) {
  for (int group = 0; group < 2; ++group, values += 32) {
    const float scale = from_f16(block.scales[group]);
    const int zero = block.zeros >> 4 * group & 15;
    for (int i = 0; i < 32; ++i) values[i] = scale * static_cast<float>((block.codes[i] >> 4 * group & 15) - zero);
  }
}

void decode_block(const Nf4Block& block, float* __restrict values) {
  for (const uint8_t pair : block.codes) {
    *values++ = nf4_levels[pair & 15] * block.scale;
    *values++ = nf4_levels[pair >> 4] * block.scale;
  }
}

void decode_block(const Fp8Block& block, float* __restrict values) {
  static const std::array<float, 256> levels = [] {
    std::array<float, 256> all{};
    for (int code = 0; code < 256; ++code) all[code] = from_e4m3(code);
    return all;
  }();
  for (const uint8_t code : block.codes) *values++ = levels[code] * block.scale;
}

template <class Block>
void decode_blocks(const std::byte* bytes, std::span<float> values) {
  for (size_t i = 0; i < values.size(); i += checkpoint_block_values, bytes += sizeof(Block)) {
    Block block;
    std::memcpy(&block, bytes, sizeof block);
    decode_block(block, &values[i]);
  }
}

}  // namespace

// The same exponent and fraction in an f16, whose bias is 8 more. That holds for subnormals too.
float from_e4m3(uint8_t code) { return from_f16((code & 0x80) << 8 | (code & 0x7f) << 7) * 256; }

void decode_checkpoint_blocks(DType dtype, const std::byte* bytes, std::span<float> values) {
  if (values.size() % checkpoint_block_values != 0) {
    fail(ErrorKind::invalid_argument, "{} holds blocks of {} values, and {} is not a multiple of that.", name(dtype),
         checkpoint_block_values, values.size());
  }
  if (dtype == DType::int4) return decode_blocks<Int4Block>(bytes, values);
  if (dtype == DType::nf4) return decode_blocks<Nf4Block>(bytes, values);
  decode_blocks<Fp8Block>(bytes, values);
}

}  // namespace treadle::quant
