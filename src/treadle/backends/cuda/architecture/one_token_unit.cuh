// One unit of a block format times one column of one token. Where the eight columns of an mma usually hold tokens,
// they here hold the token's eight runs of 32 values, each with zeros against the other runs. The products then add up
// in place, and a lane has two runs to scale in place of eight.
#pragma once

#include "treadle/backends/cuda/linalg/fragments.cuh"

namespace treadle::cuda {

using RunValues = ColumnValues<Form::small_block>;

/// A column in 8 bits, with a scale for each run.
struct RoundedRuns {
  uint32_t codes[2];  // of run lane / 4
  float scales[2];    // of runs lane % 4 * 2 and the next, like the sums
  float sums[2];      // of the codes

  RoundedRuns() = default;

  /// By a whole warp.
  __device__ __forceinline__ explicit RoundedRuns(const RunValues& own) {
    uint32_t bits = own.top_bits();
#pragma unroll
    for (int step = 1; step < 4; step *= 2) bits = max(bits, __shfl_xor_sync(all_lanes, bits, step));
    const float inverse = inverse_scale(__uint_as_float(bits), 127);
    // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits.
    const auto code = [&](int i) { return __float_as_uint(fmaf(own.values[i], inverse, 12582912.0F)); };
    const auto pair = [&](int i) { return __byte_perm(code(i), code(i + 1), 0x40); };
    int sum = 0;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      codes[half] = __byte_perm(pair(4 * half), pair(4 * half + 2), 0x5410);
      sum = __dp4a(static_cast<int>(codes[half]), 0x01010101, sum);
    }
    const auto total = static_cast<float>(warp_sum<4>(sum));
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int holder = (threadIdx.x % 4 * 2 + i) * 4;
      scales[i] = __uint_as_float(__shfl_sync(all_lanes, bits, holder)) * (1.0F / 127);
      sums[i] = __shfl_sync(all_lanes, total, holder);
    }
  }
};

/// A scale or a minimum, but for the factor of a format of 256 values.
template <class Format>
__device__ __forceinline__ float read_scale(const std::byte* at) {
  if constexpr (Format::super) return read<int8_t>(at);  // a minimum has six bits
  if constexpr (Format::Packing::exponent_scale) return power_of_two(read<uint8_t>(at));
  return __half2float(read<__half>(at));
}

/// A lane's part of the results of rows lane / 4 and 8 more.
struct RowParts {
  float rows[2];

  __device__ __forceinline__ void operator+=(const RowParts& other) {
    rows[0] += other.rows[0];
    rows[1] += other.rows[1];
  }

  /// By a whole warp. Lane l gets the result of row l / 4 + l % 2 * 8.
  __device__ __forceinline__ float total() const {
    const bool lower = threadIdx.x % 2 == 1;
    const float two = (lower ? rows[1] : rows[0]) + __shfl_xor_sync(all_lanes, lower ? rows[0] : rows[1], 1);
    return two + __shfl_xor_sync(all_lanes, two, 2);
  }
};

/// By a whole warp.
template <class Format>
__device__ __forceinline__ RowParts multiply_runs(const std::byte* unit, const RoundedRuns& x) {
  using Packing = typename Format::Packing;
  constexpr int halves = Format::groups / 8;  // of a run, with scales of their own
  const int lane = threadIdx.x % warp_size;
  uint4 planes[Packing::bits];
#pragma unroll
  for (int p = 0; p < Packing::bits; ++p) planes[p] = read_plane(unit, p);
  int dots[2][4] = {};  // of each half, or else of even and of odd runs, so that two products can run at once
#pragma unroll
  for (int run = 0; run < 8; ++run) {
    uint32_t codes[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) codes[i] = code_word<Format>(run, [&](int p) { return word_of(planes[p], i); });
    const uint32_t first = lane / 4 == run ? x.codes[0] : 0;
    const uint32_t second = lane / 4 == run ? x.codes[1] : 0;
    if constexpr (halves == 2) {
      ptx::mma_s8_short(dots[0], codes[0], codes[1], first);
      ptx::mma_s8_short(dots[1], codes[2], codes[3], second);
    } else if constexpr (Packing::affine) {
      ptx::mma_u8(dots[run % 2], codes, first, second);
    } else {
      ptx::mma_s8(dots[run % 2], codes, first, second);
    }
  }
  RowParts parts = {};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    // Every place is a constant distance from that of the lane's first row and run.
    const std::byte* scales = unit + Format::scale_at(lane / 4 % 8, lane % 4 * 2 * halves);
    const auto scaled = [&](int half, int dot) {
      const int at = Format::scale_at(i / 2 * 8, i % 2 * halves + half) - Format::scales_at;
      return read_scale<Format>(scales + at) * static_cast<float>(dot);
    };
    const auto factor = [&](int index) {
      return Format::super ? __half2float(read<__half>(unit + Format::factor_at(lane / 4 % 8 + i / 2 * 8) + 2 * index))
                           : 1;
    };
    float sum = halves == 2 ? scaled(0, dots[0][i]) + scaled(1, dots[1][i]) : scaled(0, dots[i % 2][i]);
    sum *= factor(0) * (1.0F / Format::excess);
    if constexpr (Packing::affine) {
      const float minimum = read_scale<Format>(unit + Format::minimums_at + (lane * 4 + i) * Format::scale_bytes);
      sum = fmaf(-minimum * factor(1), x.sums[i % 2], sum);
    }
    parts.rows[i / 2] = fmaf(sum, x.scales[i % 2], parts.rows[i / 2]);
  }
  return parts;
}

}  // namespace treadle::cuda
