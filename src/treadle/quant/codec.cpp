#include "treadle/quant/codec.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "treadle/base/format.h"
#include "treadle/quant/block_format.h"
#include "treadle/quant/checkpoint_blocks.h"
#include "treadle/quant/fp8_encoding.h"
#include "treadle/quant/scale_search.h"

namespace treadle::quant {
namespace {

constexpr uint32_t f32_infinity = 0x7f800000;
constexpr uint32_t exponent_gap = (127 - 15) << 23;  // between the biases of f32 and f16

/// Masks stand for branches so that loops over it vectorize, and no step meets an f32 subnormal, which is slow.
inline float widen_f16(uint16_t bits) {
  const int32_t magnitude = bits & 0x7fff;
  const uint32_t is_special = -static_cast<uint32_t>(magnitude >= 0x7c00);
  const uint32_t is_subnormal = -static_cast<uint32_t>(magnitude < 0x400);
  const uint32_t normal = (magnitude << 13) + exponent_gap + (is_special & exponent_gap);
  const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>((bits & 0x8000U) << 16 | (is_subnormal & subnormal) | (~is_subnormal & normal));
}

inline float widen_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

/// Drops the low `count` bits, rounding to nearest and ties to even.
uint32_t shift_rounded(uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

template <float (*widen)(uint16_t), size_t count>
void widen_run(const std::byte* __restrict bytes, float* __restrict values) {
  uint16_t bits[count];
  std::memcpy(bits, bytes, sizeof bits);
#pragma GCC unroll 4
  for (size_t i = 0; i < count; ++i) values[i] = widen(bits[i]);
}

template <float (*widen)(uint16_t)>
void decode_halves(const std::byte* bytes, std::span<float> values) {
  constexpr size_t run = 64;  // at -O2 the compiler vectorizes only a loop whose count it knows
  size_t done = 0;
  for (; done + run <= values.size(); done += run) widen_run<widen, run>(bytes + 2 * done, &values[done]);
  for (; done < values.size(); ++done) widen_run<widen, 1>(bytes + 2 * done, &values[done]);
}

template <uint16_t (*narrow)(float)>
void encode_halves(std::span<const float> values, std::byte* bytes) {
  for (size_t i = 0; i < values.size(); ++i) {
    const uint16_t bits = narrow(values[i]);
    std::memcpy(bytes + 2 * i, &bits, sizeof bits);
  }
}

/// The descriptor of `dtype`, where `count` values are whole blocks of it.
const BlockFormat& whole_blocks(DType dtype, size_t count) {
  const BlockFormat& format = block_format(dtype);
  if (count % format.values != 0) {
    fail(ErrorKind::invalid_argument, "{} holds blocks of {} values, and {} is not a multiple of that.", name(dtype),
         format.values, count);
  }
  return format;
}

}  // namespace

float from_f16(uint16_t bits) { return widen_f16(bits); }

float from_bf16(uint16_t bits) { return widen_bf16(bits); }

uint16_t to_f16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = bits >> 16 & 0x8000;
  const uint32_t magnitude = bits & 0x7fffffff;
  if (magnitude > f32_infinity) return sign | 0x7e00;
  if (magnitude < std::bit_cast<uint32_t>(0x1p-14F)) {
    // Floats just above 0.5 are 2^-24 apart, as f16 subnormals are, so the addition does the rounding.
    return sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<uint32_t>(0.5F));
  }
  return sign | std::min<uint32_t>(shift_rounded(magnitude - exponent_gap, 13), 0x7c00);
}

uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const bool is_nan = (bits & 0x7fffffff) > f32_infinity;  // rounding could make it infinite
  return is_nan ? bits >> 16 | 0x40 : shift_rounded(bits, 16);
}

void decode_unpacked(const BlockFormat& format, const UnpackedBlock& block, float* __restrict values) {
  constexpr int run = 16;  // divides every group
  const float scale_factor =
      format.exponent_scale ? std::ldexp(1.0F, block.scale_factor - 128) : format.unit * widen_f16(block.scale_factor);
  uint8_t levels[256];
  const uint8_t* codes = block.codes;
  if (format.levels != nullptr) {
    for (int i = 0; i < format.values; ++i) levels[i] = format.levels[codes[i]];
    codes = levels;
  }
  const float minimum_factor = format.affine ? widen_f16(block.minimum_factor) : 0;
  for (int start = 0; start < format.values; start += run) {
    const int group = start / format.group_values;
    const float scale = scale_factor * static_cast<float>(block.scales[group]);
    const float minimum = format.affine ? minimum_factor * static_cast<float>(block.minimums[group]) : 0;
    for (int i = 0; i < run; ++i) {
      values[start + i] = scale * static_cast<float>(codes[start + i] - format.zero) - minimum;
    }
  }
}

void decode(DType dtype, const std::byte* bytes, std::span<float> values) {
  if (dtype == DType::f32) {
    std::copy_n(bytes, values.size_bytes(), std::as_writable_bytes(values).data());
  } else if (dtype == DType::f16) {
    decode_halves<widen_f16>(bytes, values);
  } else if (dtype == DType::bf16) {
    decode_halves<widen_bf16>(bytes, values);
  } else if (is_checkpoint_format(dtype)) {
    decode_checkpoint_blocks(dtype, bytes, values);
  } else if (is_quantized(dtype)) {
    const BlockFormat& format = whole_blocks(dtype, values.size());
    for (size_t i = 0; i < values.size(); i += format.values, bytes += format.bytes) {
      UnpackedBlock block;
      format.unpack(bytes, block);
      decode_unpacked(format, block, &values[i]);
    }
  } else {
    fail(ErrorKind::unsupported, "{} is neither a float nor a block format, so it cannot be decoded.", name(dtype));
  }
}

bool can_encode(DType dtype) {
  return is_float(dtype) || dtype == DType::fp8 ||
         (is_quantized(dtype) && !is_checkpoint_format(dtype) && block_format(dtype).quantize != nullptr);
}

void encode(DType dtype, std::span<const float> values, std::byte* bytes) {
  if (!can_encode(dtype)) {
    fail(ErrorKind::unsupported,
         "Treadle cannot write {}. It writes f32, f16, bf16, fp8, the block formats from q2_k to q8_0, iq4_nl and "
         "iq4_xs.",
         name(dtype));
  }
  if (dtype == DType::f32) {
    std::copy_n(std::as_bytes(values).data(), values.size_bytes(), bytes);
  } else if (dtype == DType::f16) {
    encode_halves<to_f16>(values, bytes);
  } else if (dtype == DType::bf16) {
    encode_halves<to_bf16>(values, bytes);
  } else if (dtype == DType::fp8) {
    encode_fp8_blocks(values, bytes);
  } else if (dtype != DType::q8_0 && dtype != DType::q4_0) {
    encode_searched(whole_blocks(dtype, values.size()), values, nullptr, bytes);  // several blocks at a time
  } else {
    const BlockFormat& format = whole_blocks(dtype, values.size());
    for (size_t i = 0; i < values.size(); i += format.values, bytes += format.bytes) format.quantize(&values[i], bytes);
  }
}

}  // namespace treadle::quant
