// The compact units of the codebook formats. quant/codebook_packing.h describes their blocks, and bits count from the
// end of the f16 scale. Two neighbouring lanes share an entry of eight values.
#pragma once

#include "treadle/backends/cuda/linalg/compact_unit.cuh"
#include "treadle/quant/codebook_packing.h"
#include "treadle/quant/codebook_points.h"

namespace treadle::cuda {

/// With an entry's nibbles in the order of its values, as a byte permutation takes them.
template <int count>
constexpr quant::Codebook<count> in_order(quant::Codebook<count> book) {
  for (uint16_t& entry : book.entries) entry = (entry & 0xF00F) | (entry >> 4 & 0x00F0) | (entry << 4 & 0x0F00);
  return book;
}

// In global memory, where the largest takes 4 KiB of L1. Constant memory would serve one lane at a time.
__device__ const auto iq1_book = in_order(quant::iq1_points);
__device__ const auto iq2_xxs_book = in_order(quant::iq2_xxs_points);
__device__ const auto iq2_xs_book = in_order(quant::iq2_xs_points);
__device__ const auto iq2_s_book = in_order(quant::iq2_s_points);
__device__ const auto iq3_xxs_book = in_order(quant::iq3_xxs_points);
__device__ const auto iq3_s_book = in_order(quant::iq3_s_points);

template <DType format, int lead = 2, class Stored = quant::Packing<format>>
struct CodebookUnit : IntegerUnit<Stored::bytes, lead, 256 / Stored::group_values> {
  static constexpr float unit = Stored::unit;

  __device__ __forceinline__ static float factor(const auto& row) { return from_half(row.tail()) * unit; }

  __device__ __forceinline__ static int odd(uint32_t stored) { return static_cast<int>(2 * stored + 1); }

  /// The ranks of a lane's half of an entry of eight values.
  __device__ __forceinline__ static uint32_t half_of(uint32_t entry, int lane) {
    return entry >> lane % 2 * 2 & 0x3333;
  }

  /// Likewise of eight signs, of which seven are stored.
  __device__ __forceinline__ static uint32_t even_signs(uint32_t seven, int lane) {
    return (seven | __popc(seven) << 7) >> lane % 2 * 4 & 15;
  }

  /// No magnitude is zero, so negating one carries nothing into the next.
  __device__ __forceinline__ static uint32_t signed_levels(uint32_t ranks, uint32_t signs) {
    const uint32_t negative = signs * 0x00204081 & each_byte;
    return (__byte_perm(level_word<Stored, 0>, level_word<Stored, 4>, ranks) ^ negative * 255) + negative;
  }

  /// For the formats of one bit, whose sign chooses between two sets of levels.
  __device__ __forceinline__ static uint32_t shifted_levels(uint32_t index, uint32_t sign, int lane) {
    return __byte_perm(level_word<Stored, 0>, level_word<Stored, 8>,
                       half_of(iq1_book.entries[index], lane) + sign * 0x4444);
  }
};

template <>
struct Unit<DType::iq2_xxs> : CodebookUnit<DType::iq2_xxs> {
  __device__ __forceinline__ static uint32_t quad(const auto& row, int part, int lane) {
    const uint32_t index = bits_of<8>(row, part / 2 * 64 + part % 2 * 16, lane / 2 * 8);
    const uint32_t signs = bits_of<7>(row, part / 2 * 64 + 32 + part % 2 * 14, lane / 2 * 7);
    return signed_levels(half_of(iq2_xxs_book.entries[index], lane), even_signs(signs, lane));
  }
  __device__ __forceinline__ static int scale(const auto& row, int group) {
    return odd(bits_of<4>(row, 64 * group + 60));
  }
};

template <>
struct Unit<DType::iq2_xs> : CodebookUnit<DType::iq2_xs> {
  __device__ __forceinline__ static uint32_t quad(const auto& row, int part, int lane) {
    const uint32_t both = bits_of<16>(row, 32 * part, lane / 2 * 16);
    return signed_levels(half_of(iq2_xs_book.entries[both & 511], lane), even_signs(both >> 9, lane));
  }
  __device__ __forceinline__ static int scale(const auto& row, int group) {
    return odd(bits_of<4>(row, 512 + 4 * group));
  }
};

template <>
struct Unit<DType::iq2_s> : CodebookUnit<DType::iq2_s> {
  __device__ __forceinline__ static uint32_t quad(const auto& row, int part, int lane) {
    const uint32_t index = bits_of<8>(row, 16 * part, lane / 2 * 8) | bits_of<2>(row, 512 + 4 * part, lane / 2 * 2)
                                                                          << 8;
    return signed_levels(half_of(iq2_s_book.entries[index], lane), bits_of<4>(row, 256 + 16 * part, 4 * lane));
  }
  __device__ __forceinline__ static int scale(const auto& row, int group) {
    return odd(bits_of<4>(row, 576 + 4 * group));
  }
};

template <>
struct Unit<DType::iq3_xxs> : CodebookUnit<DType::iq3_xxs> {
  __device__ __forceinline__ static uint32_t quad(const auto& row, int part, int lane) {
    const uint32_t signs = bits_of<7>(row, 512 + part / 2 * 32 + part % 2 * 14, lane / 2 * 7);
    return signed_levels(iq3_xxs_book.entries[bits_of<8>(row, 32 * part, 8 * lane)], even_signs(signs, lane));
  }
  __device__ __forceinline__ static int scale(const auto& row, int group) {
    return odd(bits_of<4>(row, 512 + 32 * group + 28));
  }
};

template <>
struct Unit<DType::iq3_s> : CodebookUnit<DType::iq3_s> {
  __device__ __forceinline__ static uint32_t quad(const auto& row, int part, int lane) {
    const uint32_t index = bits_of<8>(row, 32 * part, 8 * lane) | bits_of<1>(row, 512 + 4 * part, lane) << 8;
    return signed_levels(iq3_s_book.entries[index], bits_of<4>(row, 576 + 16 * part, 4 * lane));
  }
  __device__ __forceinline__ static int scale(const auto& row, int group) {
    return odd(bits_of<4>(row, 832 + 4 * group));
  }
};

template <>
struct Unit<DType::iq1_s> : CodebookUnit<DType::iq1_s> {
  __device__ __forceinline__ static uint32_t quad(const auto& row, int part, int lane) {
    const int group_at = 256 + part / 2 * 16;
    const uint32_t high = bits_of<3>(row, group_at + part % 2 * 6, lane / 2 * 3);
    return shifted_levels(bits_of<8>(row, 16 * part, lane / 2 * 8) | high << 8, bits_of<1>(row, group_at + 15), lane);
  }
  __device__ __forceinline__ static int scale(const auto& row, int group) {
    return odd(bits_of<3>(row, 256 + 16 * group + 12));
  }
};

template <>
struct Unit<DType::iq1_m> : CodebookUnit<DType::iq1_m, 0> {
  __device__ __forceinline__ static uint32_t quad(const auto& row, int part, int lane) {
    const uint32_t high = bits_of<4>(row, 256 + 8 * part, lane / 2 * 4);
    return shifted_levels(bits_of<8>(row, 16 * part, lane / 2 * 8) | (high & 7) << 8, high >> 3, lane);
  }
  __device__ __forceinline__ static int scale(const auto& row, int group) {
    return odd(bits_of<3>(row, 384 + group / 4 * 16 + group % 4 * 3));
  }
  __device__ __forceinline__ static float factor(const auto& row) {
    uint32_t bits = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) bits |= bits_of<4>(row, 384 + 16 * i + 12) << 4 * i;
    return from_half(bits) * unit;
  }
};

}  // namespace treadle::cuda
