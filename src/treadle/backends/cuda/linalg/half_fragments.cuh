// A unit as the left operand of tensor cores in f16, with its scales applied. A step is 16 values of a lane's two rows.
#pragma once

#include <type_traits>

#include "treadle/backends/cuda/bits_ptx.cuh"
#include "treadle/backends/cuda/linalg/fragments.cuh"
#include "treadle/backends/cuda/linalg/half_product.h"

namespace treadle::cuda {

using HalfStep = uint32_t[4];

/// f32 would lose most of its bits.
template <class Format>
inline constexpr bool fits_halves = !std::is_same_v<Format, Unit<DType::f32>>;

inline constexpr uint32_t each_half = 0x00010001;

__device__ __forceinline__ __half2 as_halves(uint32_t word) { return reinterpret_cast<const __half2&>(word); }
__device__ __forceinline__ uint32_t as_word(__half2 halves) { return reinterpret_cast<const uint32_t&>(halves); }

/// The codes of `bits` bits from bit `shift` of bytes 0 and 2, exactly. They become the low bits of a number whose
/// exponent makes that bit count 2^-`fraction`, and a subtraction leaves them alone.
__device__ __forceinline__ __half2 levels_of(uint32_t codes, int bits, bool is_signed, int shift, int fraction = 0) {
  const uint32_t offset =
      (0x6400 - ((shift + fraction) << 10) + (is_signed ? 1 << (bits - 1) << shift : 0)) * each_half;
  return __hsub2(as_halves(ptx::mask_and_flip(codes, (((1 << bits) - 1) << shift) * each_half, offset)),
                 as_halves(offset));
}

/// A bf16 weight is exact in f16 from 2^-17 to 65,504.
template <class Format>
class FloatHalves {
 public:
  __device__ __forceinline__ explicit FloatHalves(const std::byte* unit) : unit_(unit) {}

  __device__ __forceinline__ void read_slab(int /*slab*/) {
#pragma unroll
    for (int step = 0; step < 4; ++step) planes_[step] = read_plane(unit_, step);
  }

  __device__ __forceinline__ void unpack(int step, HalfStep& words) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t pair = word_of(planes_[step], i);
      words[i] = Format::dtype == DType::f16
                     ? pair
                     : as_word(__floats2half2_rn(__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000)));
    }
  }

 private:
  const std::byte* unit_;
  uint4 planes_[4];
};

/// A scale, a minimum and a weight are each rounded once. Nothing is lost to underflow, since all are whole multiples
/// of f16 numbers, except that MXFP4's scales below 2^-24 become zero.
template <class Format>
class BlockHalves {
 public:
  __device__ __forceinline__ explicit BlockHalves(const std::byte* unit) : unit_(unit) {
    if constexpr (Format::super) {
#pragma unroll
      for (int i = 0; i < Format::factor_count; ++i)
        factors_[i] = read<__half2>(unit + Format::factor_at(0) + 4 * (Format::factor_count * row() + i));
    }
  }

  /// Before the slab's four steps.
  __device__ __forceinline__ void read_slab(int slab) {
    if constexpr (Packing::bits == 8) {
      planes_[0] = read_plane(unit_, 2 * slab);
      planes_[1] = read_plane(unit_, 2 * slab + 1);
    } else {
      planes_[0] = read_plane(unit_, slab);
      if (extra_bits > 0 && slab * extra_bits % 4 == 0) planes_[1] = read_plane(unit_, 4 + slab * extra_bits / 4);
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int scale_at = Format::scale_at(8 * half, slab * Format::groups / 4);
      const int minimum_at = Format::minimum_at(8 * half, 2 * slab);
      const std::byte* own = unit_ + row() * 2 * Format::groups * Format::scale_bytes;
      scales_[half] = read<uint32_t>(own + scale_at / 4 * 4);
      if constexpr (Packing::affine) minimums_[half] = read<uint32_t>(own + minimum_at / 4 * 4);
    }
  }

  /// `step` counts from the unit's start.
  __device__ __forceinline__ void unpack(int step, HalfStep& words) const {
    const int run = step / 2;
    const int group = step * Format::groups / 16;
    const int bits = Packing::looks_up ? 8 : Packing::bits;
    const int shift = bits == 4 ? run % 2 * 4 : 8 - bits;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const uint32_t codes = bytes_of(run, step % 2 * 2 + half);
      const __half2 scale = spread(scale_pair(half, group / 2), group % 2);
#pragma unroll
      for (int odd = 0; odd < 2; ++odd) {
        const __half2 levels = levels_of(codes >> 8 * odd, bits, !Packing::affine, shift);
        if constexpr (Packing::affine) {
          words[2 * odd + half] = as_word(__hfma2(levels, scale, spread(minimum_pair(half), group % 2)));
        } else {
          words[2 * odd + half] = as_word(__hmul2(levels, scale));
        }
      }
    }
  }

 private:
  using Packing = typename Format::Packing;

  static constexpr int extra_bits = Format::extra_bits;

  __device__ __forceinline__ static int row() { return threadIdx.x % warp_size / 4; }

  __device__ __forceinline__ static __half2 spread(__half2 pair, int which) {
    return which == 0 ? __low2half2(pair) : __high2half2(pair);
  }

  __device__ __forceinline__ static __half2 negated(__half2 pair) {
    return as_halves(as_word(pair) ^ 0x8000 * each_half);
  }

  /// Four codes, each within a byte whose other bits are arbitrary.
  __device__ __forceinline__ uint32_t bytes_of(int run, int word) const {
    if constexpr (Packing::looks_up) {
      return look_up<Packing>(word_of(planes_[0], word) >> run % 2 * 16);
    } else if constexpr (extra_bits == 0) {
      return word_of(planes_[Packing::bits == 8 ? run % 2 : 0], word);
    } else {
      const uint32_t top = word_of(planes_[0], word) << (run % 2 == 0 ? 4 : 0);
      const uint32_t extra = word_of(planes_[1], word);
      const int shift = 4 - extra_bits - run * extra_bits % 8;
      return ptx::select_bits(0xF0 * each_byte, top, shift >= 0 ? extra << shift : extra >> -shift);
    }
  }

  /// Two neighbouring bytes of a word. The f16 number 1,024 + b has the bytes b and 0x64.
  __device__ __forceinline__ static __half2 whole_pair(uint32_t word, int pair) {
    constexpr uint32_t sign = Packing::affine ? 0 : 0x80;
    return __hsub2(as_halves(__byte_perm(word ^ sign * each_byte, 0x64, pair == 0 ? 0x4140 : 0x4342)),
                   as_halves((0x6400 + sign) * each_half));
  }

  /// Of groups 2 * `pair` and the next.
  __device__ __forceinline__ __half2 scale_pair(int half, int pair) const {
    const uint32_t word = scales_[half];
    if constexpr (Format::super) {
      return __hmul2(whole_pair(word, pair % 2),
                     Packing::affine ? spread(factors_[half % Format::factor_count], 0) : spread(factors_[0], half));
    } else if constexpr (Packing::exponent_scale) {
      return __floats2half2_rn(power_of_two(word >> pair % 2 * 16 & 0xFF),
                               power_of_two(word >> (pair % 2 * 16 + 8) & 0xFF));
    } else {
      return as_halves(word);
    }
  }

  /// Likewise, with the sign that is added.
  __device__ __forceinline__ __half2 minimum_pair(int half) const {
    const uint32_t word = minimums_[half];
    if constexpr (Format::super) {
      return __hmul2(whole_pair(word, half), spread(negated(factors_[half]), 1));
    } else {
      return negated(as_halves(word));
    }
  }

  const std::byte* unit_;
  uint4 planes_[2];
  uint32_t scales_[2];  // of each row, the word that has the slab's
  uint32_t minimums_[2];
  __half2 factors_[Format::factor_count];
};

/// For a compact unit, whose words are read as they are needed.
template <class Format>
class CompactHalves {
 public:
  __device__ __forceinline__ explicit CompactHalves(const std::byte* unit) : unit_(unit) {}

  __device__ __forceinline__ void read_slab(int /*slab*/) const {}

  __device__ __forceinline__ void unpack(int step, HalfStep& words) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int second = 0; second < 2; ++second) words[2 * second + half] = as_word(weights(half, step, second));
    }
  }

 private:
  /// Levels are this many bits smaller and scales larger, which keeps the scales of large levels from underflow.
  static constexpr int fraction = 5;

  template <class Term>
  __device__ __forceinline__ __half2 term(int half, int step, int odd) const {
    const UnitRow<Term> row = lane_row<Term>(unit_, half);
    const float scale = Term::factor(row) * (1 << fraction) * Term::scale(row, step * Term::groups / 16);
    return __hmul2(levels_of(Term::quad(row, step, threadIdx.x % 4) >> 8 * odd, 8, true, 0, fraction),
                   __float2half2_rn(scale));
  }

  __device__ __forceinline__ __half2 weights(int half, int step, int second) const {
    if constexpr (holds_floats<Format>) {
      const UnitRow<Format> row = lane_row<Format>(unit_, half);
      const uint2 pairs = Format::pairs(row, step, threadIdx.x % 4);
      return __hmul2(as_halves(second == 0 ? pairs.x : pairs.y), __float2half2_rn(Format::factor(row)));
    } else if constexpr (TwoTerms<Format>) {
      return __hadd2(term<typename Format::First>(half, step, second),
                     term<typename Format::Second>(half, step, second));
    } else {
      return term<Format>(half, step, second);
    }
  }

  const std::byte* unit_;
};

template <class Format>
using HalfFragments =
    std::conditional_t<Compact<Format>, CompactHalves<Format>,
                       std::conditional_t<holds_floats<Format>, FloatHalves<Format>, BlockHalves<Format>>>;

}  // namespace treadle::cuda
