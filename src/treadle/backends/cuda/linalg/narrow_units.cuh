// The compact units of the formats of two and three bits. quant/narrow_packing.h describes their blocks.
#pragma once

#include "treadle/backends/cuda/linalg/compact_unit.cuh"

namespace treadle::cuda {

/// Four of the 256 bit pairs that begin at word `first`.
__device__ __forceinline__ uint32_t bit_pairs(const auto& row, int first, int part, int lane) {
  return row.word(first + part / 8 * 8 + part % 2 * 4 + lane) >> part / 2 % 4 * 2 & 3 * each_byte;
}

/// A chunk has no sums of 16 values, so the minimums are multiplied as weights of their own. A code times its scale
/// fits a byte, which leaves neither term any work for each group.
template <>
struct Unit<DType::q2_k> : CompactUnit<Form::super_block, 84> {
  struct First : IntegerUnit<84> {
    __device__ __forceinline__ static uint32_t quad(const auto& row, int part, int lane) {
      return bit_pairs(row, 4, part, lane) * bits_of<4>(row, 8 * part);
    }
    __device__ __forceinline__ static float factor(const auto& row) { return from_half(row.word(20)); }
  };
  struct Second : IntegerUnit<84> {
    __device__ __forceinline__ static uint32_t quad(const auto& row, int part, int /*lane*/) {
      return __byte_perm(row.word(part / 4) >> 4 & 15 * each_byte, 0, 0x1111 * (part % 4));
    }
    __device__ __forceinline__ static float factor(const auto& row) { return -from_half(row.word(20) >> 16); }
  };
};

/// As in planes, a code lies in its byte's top bits.
template <>
struct Unit<DType::q3_k> : IntegerUnit<110, 0, 16> {
  __device__ __forceinline__ static uint32_t quad(const auto& row, int part, int lane) {
    return bit_pairs(row, 8, part, lane) << 5 | (~row.word(part % 2 * 4 + lane) << (7 - part / 2) & 128 * each_byte);
  }
  __device__ __forceinline__ static int scale(const auto& row, int group) {
    const uint32_t low = row.word(24 + group / 4 % 2) >> group / 8 * 4 & 15 * each_byte;
    const uint32_t high = row.word(26) >> group / 4 * 2 & 3 * each_byte;
    return __dp4a(static_cast<int>(low | high << 4), 1 << group % 4 * 8, -32);
  }
  __device__ __forceinline__ static float factor(const auto& row) { return from_half(row.tail()) * (1.0F / 32); }
};

template <>
struct Unit<DType::tq2_0> : IntegerUnit<66> {
  __device__ __forceinline__ static uint32_t quad(const auto& row, int part, int lane) {
    return less_zero(bit_pairs(row, 0, part, lane), 1);
  }
};

template <>
struct Unit<DType::tq1_0> : IntegerUnit<54> {
  __device__ __forceinline__ static uint32_t quad(const auto& row, int part, int lane) {
    constexpr uint64_t powers_of_three = 0x511B090301;
    const int digit = part < 10 ? part / 2 : part < 15 ? part - 10 : lane;
    const uint32_t fractions = row.word(part < 10 ? part % 2 * 4 + lane : part < 15 ? 8 + lane : 12);
    const uint32_t power = powers_of_three >> 8 * digit & 255;
    // Two bytes at a time, so that each has room for its product.
    const auto digits = [&](uint32_t bytes) { return ((bytes & 0x00FF00FF) * power & 0x00FF00FF) * 3; };
    return less_zero(__byte_perm(digits(fractions), digits(fractions >> 8), 0x7351), 1);
  }
};

}  // namespace treadle::cuda
