#include "treadle/quant/fp8_encoding.h"

#include <cmath>
#include <cstring>

#include "treadle/base/format.h"
#include "treadle/quant/checkpoint_blocks.h"
#include "treadle/quant/codec.h"

namespace treadle::quant {

uint16_t encode_fp8_block(const float* values, uint8_t* codes) {
  float extreme = 0;
  for (int i = 0; i < checkpoint_block_values; ++i) {
    if (std::abs(values[i]) > std::abs(extreme) || std::isnan(values[i])) extreme = values[i];
  }
  const uint16_t step = to_f16(fp8_step(std::abs(extreme)));
  if (!std::isfinite(from_f16(step))) {
    fail(ErrorKind::numeric, "The value {} cannot be stored as fp8, which holds finite values below 114,660.", extreme);
  }
  const float inverse = fp8_inverse_scale(from_f16(step));
  for (int i = 0; i < checkpoint_block_values; ++i) codes[i] = to_e4m3(values[i] * inverse);
  return step;
}

void encode_fp8_blocks(std::span<const float> values, std::byte* bytes) {
  if (values.size() % checkpoint_block_values != 0) {
    fail(ErrorKind::invalid_argument, "fp8 holds blocks of {} values, and {} is not a multiple of that.",
         checkpoint_block_values, values.size());
  }
  for (size_t i = 0; i < values.size(); i += checkpoint_block_values, bytes += sizeof(Fp8Block)) {
    Fp8Block block{};
    block.scale = from_f16(encode_fp8_block(&values[i], block.codes)) / fp8_step_over_scale;
    std::memcpy(bytes, &block, sizeof block);
  }
}

}  // namespace treadle::quant
