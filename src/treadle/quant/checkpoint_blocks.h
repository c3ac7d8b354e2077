// The blocks that hold quantized Hugging Face checkpoints without loss. No file stores them: models/packed makes them
// at load. Their scales and levels do not fit the formula of block_format.h, so they have no descriptor.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "treadle/quant/dtype.h"

namespace treadle::quant {

inline constexpr int checkpoint_block_values = 64;

/// Two groups of 32, the first in the low nibbles and the second in the high. value = scale * (code - zero)
struct __attribute__((packed)) Int4Block {
  uint16_t scales[2];  // f16 bits
  uint8_t zeros;
  uint8_t codes[32];
};

/// value = nf4_levels[code] * scale
struct __attribute__((packed)) Nf4Block {
  float scale;
  uint8_t codes[32];  // value 2i in the low nibble of byte i
};

/// value = from_e4m3(code) * scale
struct __attribute__((packed)) Fp8Block {
  float scale;
  uint8_t codes[64];
};

/// Quantiles of the normal distribution, as the QLoRA paper and bitsandbytes define them.
inline constexpr float nf4_levels[16] = {
    -1.0F,         -0.696192801F, -0.525073051F, -0.394917488F, -0.284441382F, -0.18477343F, -0.0910500363F, 0.0F,
    0.0795802996F, 0.160930201F,  0.246112302F,  0.337915242F,  0.440709829F,  0.562617004F, 0.722956836F,   1.0F};

inline bool is_checkpoint_format(DType dtype) {
  return dtype == DType::int4 || dtype == DType::nf4 || dtype == DType::fp8;
}

/// A block must not hold the two codes of NaN, 0x7f and 0xff, which this reads as 480 and -480.
float from_e4m3(uint8_t code);

/// Fills `values`, which must be whole blocks.
void decode_checkpoint_blocks(DType dtype, const std::byte* bytes, std::span<float> values);

}  // namespace treadle::quant
