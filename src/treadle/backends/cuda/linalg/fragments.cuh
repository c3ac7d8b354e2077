// One unit times one column of eight tokens, on tensor cores. Every product, of few tokens or many, is made of this.
#pragma once

#include <type_traits>

#include "treadle/backends/cuda/linalg/chunk.cuh"
#include "treadle/backends/cuda/linalg/compact_unit.cuh"
#include "treadle/backends/cuda/ptx.cuh"

namespace treadle::cuda {

/// A lane's sums are those of an mma: rows lane / 4 and 8 more (i / 2), tokens lane % 4 * 2 and the next (i % 2).
using LaneSums = float[4];

__device__ __forceinline__ uint4 read_plane(const std::byte* unit, int plane) {
  return read<uint4>(unit + plane * plane_bytes + threadIdx.x % warp_size * 16);
}

/// The first or the second of a lane's rows of a compact unit. All its places are constant distances from one address.
template <class Format>
__device__ __forceinline__ UnitRow<Format> lane_row(const std::byte* unit, int half) {
  return {unit + Format::word_at(threadIdx.x % warp_size / 4, 0), 8 * half};
}

/// A lane's share of a unit of floats. An f32 weight becomes two bf16 numbers, which hold 16 of its bits.
template <class Format>
class FloatFragments {
 public:
  __device__ __forceinline__ explicit FloatFragments(const std::byte* unit) {
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      if constexpr (splits) {
        const auto value = [&](int second) {
          return __uint_as_float(word_of(read_plane(unit, i / 4 * 2 + second), i % 4));
        };
        const uint2 pair = split_pair<Form::bf16>(value(0), value(1));
        words_[0][i / 4][i % 4] = pair.x;
        words_[1][i / 4][i % 4] = pair.y;
      } else {
        words_[0][i / 4][i % 4] = word_of(read_plane(unit, i / 4), i % 4);
      }
    }
  }

  __device__ __forceinline__ void multiply(const Operand<Format::form>& x, LaneSums& sums) const {
    LaneSums high = {};
    LaneSums low = {};
#pragma unroll
    for (int step = 0; step < 4; ++step) {
      const uint4 b = x.own.pieces[step];
      mma(high, words_[0][step], b.x, b.y);
      mma(low, words_[0][step], b.z, b.w);
      if constexpr (splits) mma(low, words_[1][step], b.x, b.y);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] = fmaf(high[i] + low[i], x.scales[i % 2][0], sums[i]);
  }

 private:
  static constexpr bool splits = Format::dtype == DType::f32;

  __device__ __forceinline__ static void mma(LaneSums& sums, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    if constexpr (Format::form == Form::f16) {
      ptx::mma_f16(sums, a, b0, b1);
    } else {
      ptx::mma_bf16(sums, a, b0, b1);
    }
  }

  uint32_t words_[splits ? 2 : 1][4][4];
};

/// A lane's share of a ScaledFloatUnit.
template <class Format>
class ScaledFloatFragments {
 public:
  __device__ __forceinline__ explicit ScaledFloatFragments(const std::byte* unit) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const UnitRow<Format> row = lane_row<Format>(unit, half);
#pragma unroll
      for (int part = 0; part < 4; ++part) {
        const uint2 pairs = Format::pairs(row, part, threadIdx.x % 4);
        words_[part][half] = pairs.x;
        words_[part][2 + half] = pairs.y;
      }
      factors_[half] = Format::factor(row);
    }
  }

  __device__ __forceinline__ void multiply(const Operand<Form::f16>& x, LaneSums& sums) const {
    LaneSums high = {};
    LaneSums low = {};
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      ptx::mma_f16(high, words_[part], x.own.pieces[part].x, x.own.pieces[part].y);
      ptx::mma_f16(low, words_[part], x.own.pieces[part].z, x.own.pieces[part].w);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] = fmaf((high[i] + low[i]) * factors_[i / 2], x.scales[i % 2][0], sums[i]);
  }

 private:
  uint32_t words_[4][4];
  float factors_[2];
};

/// A lane's share of a unit of a block format.
template <class Format>
class BlockFragments {
 public:
  __device__ __forceinline__ explicit BlockFragments(const std::byte* unit) {
    if constexpr (Compact<Format>) {
      read_rows(unit);
    } else {
      uint4 planes[Packing::bits];
#pragma unroll
      for (int p = 0; p < Packing::bits; ++p) planes[p] = read_plane(unit, p);
#pragma unroll
      for (int i = 0; i < 32; ++i) {
        codes_[i / 4][i % 4] = code_word<Format>(i / 4, [&](int p) { return word_of(planes[p], i % 4); });
      }
      read_scales(unit);
      if constexpr (Packing::affine) read_minimums(unit);
      if constexpr (Format::super) read_factors(unit);
    }
  }

  __device__ __forceinline__ void multiply(const Operand<Format::form>& x, LaneSums& sums) const {
    LaneSums offsets = {};
    if constexpr (Packing::affine) {
      const uint32_t twice[4] = {minimums_[0], minimums_[1], minimums_[0], minimums_[1]};
      ptx::mma_f16(offsets, twice, x.own.pieces[4].x, x.own.pieces[4].y);
    }
    if constexpr (Format::super) {
      multiply_super_block(x, offsets, sums);
    } else {
      multiply_small_blocks(x, offsets, sums);
    }
  }

 private:
  using Packing = typename Format::Packing;
  using Scale = std::conditional_t<Format::super, int, float>;

  __device__ __forceinline__ void read_rows(const std::byte* unit) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const UnitRow<Format> row = lane_row<Format>(unit, half);
#pragma unroll
      for (int part = 0; part < 16; ++part) {
        codes_[part / 2][part % 2 * 2 + half] = Format::quad(row, part, threadIdx.x % 4);
      }
#pragma unroll
      for (int group = 0; group < Format::groups; ++group) scales_[half][group] = Format::scale(row, group);
      scale_factors_[half] = Format::factor(row);
    }
  }

  __device__ __forceinline__ void read_scales(const std::byte* unit) {
    constexpr int row_bytes = Format::groups * Format::scale_bytes;
    uint4 words[row_bytes / 8];
#pragma unroll
    for (int i = 0; i < row_bytes / 8; ++i) {
      words[i] = read<uint4>(unit + Format::scale_at(threadIdx.x % warp_size / 4, 0) + 16 * i);
    }
#pragma unroll
    for (int i = 0; i < 2 * Format::groups; ++i) {
      const int at = i * Format::scale_bytes;
      const uint32_t word = word_of(words[at / 16], at / 4 % 4);
      Scale& scale = scales_[i / Format::groups][i % Format::groups];
      if constexpr (Format::super) {
        // One instruction each, where a shift and a cast are two.
        scale = Packing::affine ? __byte_perm(word, 0, 0x4440 + at % 4)
                                : __dp4a(static_cast<int>(word), 1 << at % 4 * 8, 0);
      } else if constexpr (Packing::exponent_scale) {
        scale = power_of_two(word >> at % 4 * 8 & 0xFF);
      } else {
        scale = __half2float(__ushort_as_half(word >> at % 4 * 8)) * (1.0F / Format::excess);
      }
    }
  }

  __device__ __forceinline__ void read_minimums(const std::byte* unit) {
    const std::byte* own = unit + Format::minimums_at + threadIdx.x % warp_size * 4 * Format::scale_bytes;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if constexpr (Format::super) {  // the f16 number 1,024 + m has the bytes m and 0x64
        const uint32_t raised = __byte_perm(read<uint32_t>(own), 0x64, half == 0 ? 0x4140 : 0x4342);
        const __half2 pair = __hsub2(reinterpret_cast<const __half2&>(raised), __float2half2_rn(1024));
        minimums_[half] = reinterpret_cast<const uint32_t&>(pair);
      } else {
        minimums_[half] = read<uint32_t>(own + 4 * half);
      }
    }
  }

  __device__ __forceinline__ void read_factors(const std::byte* unit) {
    const std::byte* own = unit + Format::factor_at(threadIdx.x % warp_size / 4);
#pragma unroll
    for (int pair = 0; pair < Format::factor_count; ++pair) {
      const float2 both = __half22float2(read<__half2>(own + 4 * pair));
      if constexpr (Packing::affine) {
        scale_factors_[pair] = both.x * (1.0F / Format::excess);
        minimum_factors_[pair] = both.y;
      } else {
        scale_factors_[0] = both.x * (1.0F / Format::excess);
        scale_factors_[1] = both.y * (1.0F / Format::excess);
      }
    }
  }

  /// Adds a group's integer products to `dots`.
  __device__ __forceinline__ void add_group(const Operand<Format::form>& x, int group, int (&dots)[4]) const {
    if constexpr (Format::groups == 16) {
      const uint32_t(&run)[4] = codes_[group / 2];
      ptx::mma_s8_short(dots, run[group % 2 * 2], run[group % 2 * 2 + 1], x.codes(group / 2, group % 2));
    } else if constexpr (Packing::affine) {
      ptx::mma_u8(dots, codes_[group], x.codes(group, 0), x.codes(group, 1));
    } else {
      ptx::mma_s8(dots, codes_[group], x.codes(group, 0), x.codes(group, 1));
    }
  }

  /// Sums stay exact integers through the whole column.
  __device__ __forceinline__ void multiply_super_block(const Operand<Format::form>& x, const LaneSums& offsets,
                                                       LaneSums& sums) const {
    int totals[4] = {};
#pragma unroll
    for (int group = 0; group < Format::groups; ++group) {
      int dots[4] = {};
      add_group(x, group, dots);
#pragma unroll
      for (int i = 0; i < 4; ++i) totals[i] += dots[i] * scales_[i / 2][group];
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float sum = static_cast<float>(totals[i]) * scale_factors_[i / 2];
      if constexpr (Packing::affine) sum = fmaf(-offsets[i], minimum_factors_[i / 2], sum);
      sums[i] = fmaf(sum, x.scales[i % 2][0], sums[i]);
    }
  }

  __device__ __forceinline__ void multiply_small_blocks(const Operand<Format::form>& x, const LaneSums& offsets,
                                                        LaneSums& sums) const {
    // An integer added to the bits of 1.5 * 2^23 is added to that float too, and a subtraction is faster than a cast.
    constexpr int raised = 0x4B400000;
    float largest[2] = {};
#pragma unroll
    for (int group = 0; group < 8; ++group) {
      int dots[4] = {raised, raised, raised, raised};
      add_group(x, group, dots);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float dot = __int_as_float(dots[i]) - __int_as_float(raised);
        sums[i] = fmaf(dot * scales_[i / 2][group], x.scales[i % 2][group], sums[i]);
        largest[i % 2] = fmaxf(largest[i % 2], x.scales[i % 2][group]);
      }
    }
    if constexpr (Packing::affine) {
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[i] = fmaf(-offsets[i], largest[i % 2], sums[i]);
    }
  }

  uint32_t codes_[8][4];
  Scale scales_[2][Format::groups];
  uint32_t minimums_[2];  // f16 pairs
  float scale_factors_[2];
  float minimum_factors_[2];
};

template <class Format>
class TwoTermFragments {
 public:
  __device__ __forceinline__ explicit TwoTermFragments(const std::byte* unit) : first_(unit), second_(unit) {}

  __device__ __forceinline__ void multiply(const Operand<Format::form>& x, LaneSums& sums) const {
    first_.multiply(x, sums);
    second_.multiply(x, sums);
  }

 private:
  BlockFragments<typename Format::First> first_;
  BlockFragments<typename Format::Second> second_;
};

template <class Format>
using Fragments =
    std::conditional_t<holds_floats<Format>,
                       std::conditional_t<Compact<Format>, ScaledFloatFragments<Format>, FloatFragments<Format>>,
                       std::conditional_t<TwoTerms<Format>, TwoTermFragments<Format>, BlockFragments<Format>>>;

}  // namespace treadle::cuda
