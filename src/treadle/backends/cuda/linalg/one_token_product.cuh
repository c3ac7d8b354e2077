// One unit of a format of 4 to 6 bits times one column of a single token, in fewer instructions than Fragments.
//
// An mma has eight columns for tokens. Here each holds one group of the same token, and zeros elsewhere, so the mmas of
// a unit share their sums, and a lane has to scale only the groups lane % 4 * 2 and the next of each eight.
#pragma once

#include "treadle/backends/cuda/cache/byte_codes.cuh"
#include "treadle/backends/cuda/linalg/fragments.cuh"

namespace treadle::cuda {

/// Adds to a lane's part of the sums of rows lane / 4 and 8 more, which four neighbouring lanes share.
template <class Format>
class OneTokenProduct {
 public:
  __device__ __forceinline__ static void add(const std::byte* unit, const std::byte* chunk, float (&sums)[2]) {
    uint4 planes[Packing::bits];
#pragma unroll
    for (int p = 0; p < Packing::bits; ++p) planes[p] = read_plane(unit, p);
    const uint4 ends = read<uint4>(chunk + 256 + across() * 16);
    int dots[Format::groups / 8][4] = {};
    if constexpr (Packing::bits == 4 && Packing::affine) {
      multiply_nibbles(planes, chunk, dots[0]);
    } else {
      multiply_runs(planes, chunk, dots);
    }
    if constexpr (Format::super) {
      add_super_block(unit, ends, dots, sums);
    } else {
      add_small_blocks(unit, ends, dots[0], sums);
    }
  }

 private:
  using Packing = typename Format::Packing;

  __device__ __forceinline__ static void add_super_block(const std::byte* unit, const uint4& ends,
                                                         const int (&dots)[Format::groups / 8][4], float (&sums)[2]) {
    const float scale = __uint_as_float(ends.z);
    LaneSums offsets = {};
    if constexpr (Packing::affine) {
      const uint32_t stored = read<uint32_t>(unit + Format::minimums_at + threadIdx.x % warp_size * 4);
      uint32_t rows[2];
#pragma unroll
      for (int half = 0; half < 2; ++half) {  // the f16 number 1,024 + m has the bytes m and 0x64
        const uint32_t raised = __byte_perm(stored, 0x64, half == 0 ? 0x4140 : 0x4342);
        rows[half] = bits_of(__hsub2(as_halves(raised), __float2half2_rn(1024)));
      }
      ptx::mma_f16(offsets, {rows[0], rows[1], rows[0], rows[1]}, ends.x, ends.y);
    }
    using Scale = std::conditional_t<Packing::affine, uint8_t, int8_t>;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const std::byte* scales = unit + Format::scale_at(down(), 2 * across()) + half * Format::groups;
      int total = 0;
#pragma unroll
      for (int i = 0; i < Format::groups / 4; ++i) {
        total += dots[i / 2][2 * half + i % 2] * read<Scale>(scales + i / 2 * 8 + i % 2);
      }
      const std::byte* factors = unit + Format::factor_at(down()) + half * Format::factor_count * 2;
      if constexpr (Packing::affine) {
        const float2 both = __half22float2(read<__half2>(factors));
        // Each of the four lanes has the whole offset.
        const float sum =
            fmaf(offsets[2 * half] * (Format::excess / -4.0F), both.y, static_cast<float>(total) * both.x);
        sums[half] = fmaf(sum, scale * (1.0F / Format::excess), sums[half]);
      } else {
        const float sum = static_cast<float>(total) * __half2float(read<__half>(factors));
        sums[half] = fmaf(sum, scale * (1.0F / Format::excess), sums[half]);
      }
    }
  }

  __device__ __forceinline__ static void add_small_blocks(const std::byte* unit, const uint4& ends,
                                                          const int (&dots)[4], float (&sums)[2]) {
    const float scales[2] = {__uint_as_float(ends.z), __uint_as_float(ends.w)};
    const float largest = Packing::affine ? warp_max<4>(fmaxf(scales[0], scales[1])) : 0;
    const float2 high = __half22float2(as_halves(ends.x));
    const float2 low = __half22float2(as_halves(ends.y));
    const float totals[2] = {(high.x + low.x) * largest, (high.y + low.y) * largest};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const std::byte* at =
          unit + Format::scale_at(down(), 2 * across()) + (i / 2 * Format::groups + i % 2) * Format::scale_bytes;
      const float scale = Packing::exponent_scale ? power_of_two(read<uint8_t>(at)) : __half2float(read<__half>(at));
      sums[i / 2] = fmaf(static_cast<float>(dots[i]) * (1.0F / Format::excess) * scale, scales[i % 2], sums[i / 2]);
      if constexpr (Packing::affine) {
        const auto minimum = read<__half>(unit + Format::minimums_at + (threadIdx.x % warp_size * 4 + i) * 2);
        sums[i / 2] = fmaf(-__half2float(minimum), totals[i % 2], sums[i / 2]);
      }
    }
  }

  __device__ __forceinline__ static unsigned across() { return threadIdx.x % 4; }
  __device__ __forceinline__ static unsigned down() { return threadIdx.x % warp_size / 4; }
  __device__ __forceinline__ static const std::byte* run_in(const std::byte* chunk, unsigned run) {
    return chunk + run / 2 * 64 + across() * 16 + run % 2 * 8;
  }

  /// A plane's byte is 16 times a code of the odd run plus one of the even, so only the even ones need a mask.
  __device__ __forceinline__ static void multiply_nibbles(const uint4 (&planes)[4], const std::byte* chunk,
                                                          int (&dots)[4]) {
    const uint2 own = read<uint2>(run_in(chunk, down()));
    int low[4] = {};
#pragma unroll
    for (int p = 0; p < 4; ++p) {
      const uint2 x = static_cast<int>(down() / 2) == p ? own : uint2{};
      const uint4 bytes = planes[p];
      constexpr uint32_t mask = 15 * each_byte;
      ptx::mma_u8(dots, {bytes.x, bytes.y, bytes.z, bytes.w}, x.x, x.y);
      ptx::mma_u8(low, {bytes.x & mask, bytes.y & mask, bytes.z & mask, bytes.w & mask}, x.x, x.y);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) dots[i] = i % 2 == 0 ? low[i] * Format::excess : dots[i] - low[i];
  }

  __device__ __forceinline__ static void multiply_runs(const uint4 (&planes)[Packing::bits], const std::byte* chunk,
                                                       int (&dots)[Format::groups / 8][4]) {
    const auto column = static_cast<int>(down());
    uint2 own;  // both halves of one group of 32, or a group of 16 from each eight
    if constexpr (Format::groups == 8) {
      own = read<uint2>(run_in(chunk, column));
    } else {
      const std::byte* first = run_in(chunk, column / 2) + column % 2 * 4;
      own = {read<uint32_t>(first), read<uint32_t>(first + 128)};
    }
    const auto only_in = [&](int wanted, uint32_t x) { return column == wanted ? x : 0; };
#pragma unroll
    for (int run = 0; run < 8; ++run) {
      uint32_t codes[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) codes[i] = code_word<Format>(run, [&](int p) { return word_of(planes[p], i); });
      if constexpr (Packing::affine) {
        ptx::mma_u8(dots[0], codes, only_in(run, own.x), only_in(run, own.y));
      } else if constexpr (Format::groups == 8) {
        ptx::mma_s8(dots[0], codes, only_in(run, own.x), only_in(run, own.y));
      } else {
        const uint32_t x = run < 4 ? own.x : own.y;
        ptx::mma_s8(dots[run / 4], codes, only_in(run % 4 * 2, x), only_in(run % 4 * 2 + 1, x));
      }
    }
  }
};

}  // namespace treadle::cuda
