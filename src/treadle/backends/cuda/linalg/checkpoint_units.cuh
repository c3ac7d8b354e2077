// The compact units of quant/checkpoint_blocks.h.
#pragma once

#include <array>
#include <bit>

#include "treadle/backends/cuda/linalg/compact_unit.cuh"
#include "treadle/quant/checkpoint_blocks.h"

namespace treadle::cuda {

/// Four blocks: 32 words of their codes, 4 of their scales, and one of their zeros.
template <>
struct Unit<DType::int4> : IntegerUnit<4 * sizeof(quant::Int4Block), 0, 8, Form::small_block> {
  static constexpr int source_of(int byte) {
    constexpr int block = row_bytes / 4;
    if (byte < 128) return byte / 32 * block + 5 + byte % 32;
    return byte < 144 ? (byte - 128) / 4 * block + byte % 4 : (byte - 144) * block + 4;
  }

  __device__ __forceinline__ static uint32_t quad(const auto& row, int part, int lane) {
    const uint32_t codes = row.word(part / 4 * 8 + part % 2 * 4 + lane) >> part / 2 % 2 * 4 & 15 * each_byte;
    return less_zero(codes, bits_of<4>(row, 36 * 32 + part / 2 * 4));
  }
  __device__ __forceinline__ static float scale(const auto& row, int group) {
    return from_half(bits_of<16>(row, 32 * 32 + 16 * group));
  }
  __device__ __forceinline__ static float factor(const auto& /*row*/) { return 1; }
};

/// One byte of each of NF4's levels as the nearest f16, for `look_up`. No level is subnormal.
template <int byte>
struct Nf4Bytes {
  static constexpr int zero = 0;
  static constexpr std::array<uint8_t, 16> levels = [] {
    std::array<uint8_t, 16> bytes = {};
    for (int code = 0; code < 16; ++code) {
      const auto bits = std::bit_cast<uint32_t>(quant::nf4_levels[code]);
      const uint32_t magnitude = (((bits & 0x7FFFFFFF) + 0x1000) >> 13) - ((127 - 15) << 10);
      if (bits != 0) bytes[code] = ((bits >> 16 & 0x8000) | magnitude) >> 8 * byte & 255;
    }
    return bytes;
  }();
};

struct Nf4Levels {
  float of[16];
};

__device__ const Nf4Levels exact_nf4_levels = std::bit_cast<Nf4Levels>(quant::nf4_levels);

/// A word has a lane's codes of two parts.
template <>
struct Unit<DType::nf4> : ScaledFloatUnit<sizeof(quant::Nf4Block)> {
  static constexpr int source_of(int byte) {
    const int at = byte - 4;
    return at < 0 ? byte : 4 + at / 16 * 16 + at % 4 * 4 + at / 4 % 4;
  }

  __device__ __forceinline__ static uint32_t codes(const auto& row, int part, int lane) {
    return row.word(1 + part / 2 * 4 + lane) >> part % 2 * 16;
  }
  __device__ __forceinline__ static uint2 pairs(const auto& row, int part, int lane) {
    const uint32_t low = look_up<Nf4Bytes<0>>(codes(row, part, lane));
    const uint32_t high = look_up<Nf4Bytes<1>>(codes(row, part, lane));
    return {__byte_perm(low, high, 0x5140), __byte_perm(low, high, 0x7362)};
  }
  __device__ __forceinline__ static float level(const auto& row, int k) {
    return exact_nf4_levels.of[codes(row, k / 16, k / 2 % 4) >> ((k & 8) + k % 2 * 4) & 15];
  }
};

/// A word has a lane's codes of one part, the first pair in its even bytes. As an f16, a code is 256 times too small.
template <>
struct Unit<DType::fp8> : ScaledFloatUnit<sizeof(quant::Fp8Block)> {
  static constexpr int source_of(int byte) {
    const int at = byte - 4;
    return at < 0 ? byte : 4 + at / 16 * 16 + at % 2 * 8 + at / 4 % 4 * 2 + at / 2 % 2;
  }

  __device__ __forceinline__ static uint2 pairs(const auto& row, int part, int lane) {
    const auto of_odd_bytes = [](uint32_t codes) { return (codes & 0x80008000) | (codes >> 1 & 0x3F803F80); };
    const uint32_t codes = row.word(1 + 4 * part + lane);
    return {of_odd_bytes(codes << 8), of_odd_bytes(codes)};
  }
  __device__ __forceinline__ static float level(const auto& row, int k) {
    const uint2 both = pairs(row, k / 16, k / 2 % 4);
    return from_half((k % 16 < 8 ? both.x : both.y) >> k % 2 * 16);
  }
  __device__ __forceinline__ static float factor(const auto& row) { return ScaledFloatUnit::factor(row) * 256; }
};

}  // namespace treadle::cuda
