// How values become an Fp8Block, which a KV cache needs. CUDA kernels use the same functions, so devices agree.
//
// A block's step is its largest magnitude over 1.75, rounded to f16, and its scale is the step over 256. The largest
// value then gets e4m3's largest code, 448, and the bits of a code in an f16 need only be multiplied by the step.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

namespace treadle::quant {

inline constexpr float largest_e4m3 = 448;
inline constexpr float fp8_step_over_scale = 256;

/// Before it is rounded to f16.
constexpr float fp8_step(float largest) { return largest * (fp8_step_over_scale / largest_e4m3); }

/// What a block's values are multiplied by for `to_e4m3`.
constexpr float fp8_inverse_scale(float rounded_step) {
  return rounded_step > 0 ? fp8_step_over_scale / rounded_step : 0;
}

/// The nearest code, ties to even. Whatever is beyond 448 gets the largest, and so does a NaN.
constexpr uint8_t to_e4m3(float value) {
  const float size = value < 0 ? -value : value;
  const float limited = size < largest_e4m3 ? size : largest_e4m3;
  const auto bits = std::bit_cast<uint32_t>(limited);
  const uint32_t normal = ((bits + 0x7FFFF + (bits >> 20 & 1)) >> 20) - ((127 - 7) << 3);
  // Floats near 2^14 are 2^-9 apart, as the subnormal codes are.
  const uint32_t subnormal = std::bit_cast<uint32_t>(limited + 0x1p14F) & 15;
  return static_cast<uint8_t>((value < 0 ? 0x80 : 0) | (limited < 0x1p-6F ? subnormal : normal));
}

/// Writes the codes of one block and returns its step as f16 bits. Refuses values for which that is not finite.
uint16_t encode_fp8_block(const float* values, uint8_t* codes);

/// `values` must be whole blocks.
void encode_fp8_blocks(std::span<const float> values, std::byte* bytes);

}  // namespace treadle::quant
