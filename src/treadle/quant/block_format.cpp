#include "treadle/quant/block_format.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "treadle/base/format.h"
#include "treadle/quant/codebook_packing.h"
#include "treadle/quant/codec.h"
#include "treadle/quant/narrow_packing.h"
#include "treadle/quant/packing.h"
#include "treadle/quant/scale_search.h"

namespace treadle::quant {
namespace {

static_assert(std::endian::native == std::endian::little, "Weight files are little-endian, and are used in place.");

/// The first of 32 values that has the largest magnitude, or NaN where there is one.
inline float first_extreme(const float* values) {
  // The compiler may not reorder a float reduction, so the lanes are spelled out. A sum notices NaN; a maximum does
  // not.
  float highest[4];
  float lowest[4];
  float sums[4];
  for (int lane = 0; lane < 4; ++lane) {
    float high = values[lane];
    float low = high;
    float sum = high;
#pragma GCC unroll 8
    for (int i = 4; i < 32; i += 4) {
      const float value = values[i + lane];
      high = high > value ? high : value;
      low = low < value ? low : value;
      sum += value;
    }
    highest[lane] = high;
    lowest[lane] = low;
    sums[lane] = sum;
  }
  if (const float sum = (sums[0] + sums[1]) + (sums[2] + sums[3]); std::isnan(sum)) return sum;
  const float high = std::max(std::max(highest[0], highest[1]), std::max(highest[2], highest[3]));
  const float low = std::min(std::min(lowest[0], lowest[1]), std::min(lowest[2], lowest[3]));
  if (high != -low) return std::copysign(std::max(high, -low), high + low);  // a branch on the sign would mispredict
  return *std::find_if(values, values + 32, [&](float value) { return std::abs(value) == high; });
}

/// Writes a block's f16 scale, and returns the factor that takes a value to its code.
inline float write_scale(float scale, float extreme, std::byte* block) {
  const uint16_t bits = to_f16(scale);
  if ((bits & 0x7c00) == 0x7c00) {
    fail(ErrorKind::numeric, "The value {} cannot be quantized: a block's scale must be a finite f16.", extreme);
  }
  std::memcpy(block, &bits, sizeof bits);
  const float inverse = 1 / scale;
  return std::isfinite(inverse) ? inverse : 0;
}

void quantize_q8_0(const float* __restrict values, std::byte* __restrict block) {
  const float extreme = first_extreme(values);
  const float inverse = write_scale(std::abs(extreme) / 127, extreme, block);
  for (int i = 0; i < 32; ++i) {
    // Halves round away from zero. Adding 0.5 itself would also carry the float just below 0.5 up to 1.
    const float scaled = values[i] * inverse;
    block[2 + i] = static_cast<std::byte>(static_cast<int32_t>(scaled + std::copysign(0.49999997F, scaled)));
  }
}

void quantize_q4_0(const float* __restrict values, std::byte* __restrict block) {
  const float extreme = first_extreme(values);
  const float inverse = write_scale(extreme / -8, extreme, block);  // the extreme gets code 0
  uint8_t codes[32];
  for (int i = 0; i < 32; ++i) codes[i] = static_cast<int32_t>(values[i] * inverse + 8.5F);
  for (int i = 0; i < 16; ++i) {
    block[2 + i] = static_cast<std::byte>(std::min<uint8_t>(codes[i], 15) | std::min<uint8_t>(codes[i + 16], 15) << 4);
  }
}

template <DType dtype>
void quantize_by_search(const float* values, std::byte* block) {
  encode_searched(block_format(dtype), {values, Packing<dtype>::values}, nullptr, block);
}

template <DType dtype>
constexpr BlockFormat describe(void (*quantize)(const float*, std::byte*) = quantize_by_search<dtype>) {
  using Format = Packing<dtype>;
  BlockFormat format = {dtype,          Format::values, Format::bytes, Format::group_values, Format::bits, Format::zero,
                        Format::affine, Format::unpack, quantize};
  if constexpr (Format::looks_up) format.levels = Format::levels;
  format.exponent_scale = Format::exponent_scale;
  format.unit = Format::unit;
  format.largest_scale = Format::largest_scale;
  return format;
}

constexpr std::array formats = {
    describe<DType::q4_0>(quantize_q4_0),
    describe<DType::q4_1>(),
    describe<DType::q5_0>(),
    describe<DType::q5_1>(),
    describe<DType::q8_0>(quantize_q8_0),
    describe<DType::q4_k>(),
    describe<DType::q5_k>(),
    describe<DType::q6_k>(),
    describe<DType::q2_k>(),
    describe<DType::q3_k>(),
    describe<DType::iq4_nl>(),
    describe<DType::iq4_xs>(),
    describe<DType::iq1_s>(nullptr),
    describe<DType::iq1_m>(nullptr),
    describe<DType::iq2_xxs>(nullptr),
    describe<DType::iq2_xs>(nullptr),
    describe<DType::iq2_s>(nullptr),
    describe<DType::iq3_xxs>(nullptr),
    describe<DType::iq3_s>(nullptr),
    describe<DType::tq1_0>(nullptr),
    describe<DType::tq2_0>(nullptr),
    describe<DType::mxfp4>(nullptr),
};

}  // namespace

const BlockFormat& block_format(DType dtype) {
  const auto* found = std::ranges::find(formats, dtype, &BlockFormat::dtype);
  if (found == formats.end()) fail(ErrorKind::invalid_argument, "{} is not a block format.", name(dtype));
  return *found;
}

}  // namespace treadle::quant
