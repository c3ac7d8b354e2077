// A chunk is one column of one token, as the right operand of an mma: [5][lane % 4] of 16 bytes.
//
//   int8 forms    piece p < 4: {b0, b1} of run 2p and of run 2p + 1
//                 piece 4, for runs 2 * (lane % 4) and the next: {their sums as f16, what f16 lost, scale, scale}
//   float forms   piece p < 4: {b0, b1} of values 16p on, and then of what rounding lost; piece 4: {-, -, scale, -}
//
// Sums count in the chunk's largest scale.
#pragma once

#include "treadle/backends/cuda/linalg/unit.cuh"
#include "treadle/backends/cuda/warp.cuh"

namespace treadle::cuda {

__device__ __forceinline__ uint32_t word_of(const uint4& words, int index) {
  return index == 0 ? words.x : index == 1 ? words.y : index == 2 ? words.z : words.w;
}

/// A lane's share of a column of a row of f32.
template <Form form>
struct ColumnValues {
  static constexpr int count = column_values(form) / warp_size;

  float values[count];

  /// Zeros lie past the row's end. For the int8 forms, the row is aligned to 16 bytes.
  __device__ __forceinline__ static ColumnValues load(const float* row, int width, int column) {
    const int lane = threadIdx.x % warp_size;
    ColumnValues own = {};
    if constexpr (count == 2) {
      const int k = column * 64 + 2 * lane;
      if (k < width) own.values[0] = row[k];
      if (k + 1 < width) own.values[1] = row[k + 1];
    } else {
      const int k = column * 256 + lane / 4 * 32 + lane % 4 * 4;
      if (k >= width) return own;
#pragma unroll
      for (int at = 0; at < count; at += 4) {
        const float4 four = *reinterpret_cast<const float4*>(row + k + 4 * at);
        own.values[at] = four.x;
        own.values[at + 1] = four.y;
        own.values[at + 2] = four.z;
        own.values[at + 3] = four.w;
      }
    }
    return own;
  }

  /// The bits of the largest magnitude. As integers they order like the numbers, and a NaN is not lost.
  __device__ __forceinline__ uint32_t top_bits() const {
    uint32_t top = 0;
#pragma unroll
    for (const float value : values) top = max(top, __float_as_uint(value) & 0x7FFFFFFF);
    return top;
  }
};

__device__ __forceinline__ float inverse_scale(float top, float range) {
  return top > 1e-30F ? __fdividef(range, top) : 0;
}

/// Two numbers as 16-bit floats, and what that rounding lost.
template <Form form>
__device__ __forceinline__ uint2 split_pair(float first, float second) {
  if constexpr (form == Form::f16) {
    const __half2 high = __floats2half2_rn(first, second);
    const __half2 low = __floats2half2_rn(first - __low2float(high), second - __high2float(high));
    return {reinterpret_cast<const uint32_t&>(high), reinterpret_cast<const uint32_t&>(low)};
  } else {
    const __nv_bfloat162 high = __floats2bfloat162_rn(first, second);
    const __nv_bfloat162 low = __floats2bfloat162_rn(first - __low2float(high), second - __high2float(high));
    return {reinterpret_cast<const uint32_t&>(high), reinterpret_cast<const uint32_t&>(low)};
  }
}

/// By a whole warp.
template <Form form>
__device__ __forceinline__ void write_chunk(const ColumnValues<form>& own, std::byte* chunk) {
  const int lane = threadIdx.x % warp_size;
  float largest = 1;
  if constexpr (form != Form::bf16) largest = __uint_as_float(__reduce_max_sync(all_lanes, own.top_bits()));
  if constexpr (column_values(form) == 64) {
    constexpr float range = form == Form::f16 ? 16384 : 1;
    const float inverse = form == Form::f16 ? inverse_scale(largest, range) : 1;
    const uint2 pair = split_pair<form>(own.values[0] * inverse, own.values[1] * inverse);
    std::byte* piece = chunk + lane / 8 * 64 + lane % 4 * 16 + lane / 4 % 2 * 4;
    write(piece, pair.x);
    write(piece + 8, pair.y);
    if (lane < 4) write(chunk + 256 + lane * 16, uint4{0, 0, __float_as_uint(largest / range), 0});
  } else {
    float top = largest;
    if constexpr (form == Form::small_block) {
      uint32_t bits = own.top_bits();
      for (int step = 1; step < 4; step *= 2) bits = max(bits, __shfl_xor_sync(all_lanes, bits, step));
      top = __uint_as_float(bits);
    }
    const float inverse = inverse_scale(top, 127);
    uint32_t words[2];
    int sum = 0;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits.
      const auto code = [&](int i) { return __float_as_uint(fmaf(own.values[4 * half + i], inverse, 12582912.0F)); };
      words[half] = __byte_perm(__byte_perm(code(0), code(1), 0x40), __byte_perm(code(2), code(3), 0x40), 0x5410);
      sum = __dp4a(static_cast<int>(words[half]), 0x01010101, sum);
    }
    const int run = lane / 4;
    write(chunk + run / 2 * 64 + lane % 4 * 16 + run % 2 * 8, uint2{words[0], words[1]});
    auto total = static_cast<float>(warp_sum<4>(sum));
    if constexpr (form == Form::small_block) total *= inverse_scale(largest, top);
    if (lane % 4 == 0) {
      std::byte* piece = chunk + 256 + run / 2 * 16;
      const __half high = __float2half_rn(total);
      write(piece + run % 2 * 2, high);
      write(piece + 4 + run % 2 * 2, __float2half_rn(total - __half2float(high)));
      write(piece + 8 + run % 2 * 4, top * (1.0F / 127));
    }
  }
}

/// A lane's share of the chunks of eight tokens: lane / 4 is the token.
struct ChunkPieces {
  uint4 pieces[5];

  /// `chunk` is that of the lane's own token.
  __device__ __forceinline__ static ChunkPieces load(const std::byte* chunk) {
    ChunkPieces own;
#pragma unroll
    for (int p = 0; p < 5; ++p) own.pieces[p] = read<uint4>(chunk + p * 64 + threadIdx.x % 4 * 16);
    return own;
  }
};

/// Those pieces, with the scales of the two tokens whose sums the lane gets.
template <Form form>
struct Operand {
  static constexpr int scale_count = form == Form::small_block ? 8 : 1;

  ChunkPieces own;
  float scales[2][scale_count];

  Operand() = default;

  __device__ __forceinline__ explicit Operand(const ChunkPieces& pieces) : own(pieces) {
#pragma unroll
    for (int i = 0; i < 2 * scale_count; ++i) {
      const int token = threadIdx.x % 4 * 2 + i % 2;
      const int run = i / 2;
      const uint32_t bits = run % 2 == 0 ? own.pieces[4].z : own.pieces[4].w;
      scales[i % 2][run] = form == Form::bf16 ? 1 : __uint_as_float(__shfl_sync(all_lanes, bits, token * 4 + run / 2));
    }
  }

  /// Word b0 or b1 of a run.
  __device__ __forceinline__ uint32_t codes(int run, int half) const {
    return word_of(own.pieces[run / 2], run % 2 * 2 + half);
  }
};

}  // namespace treadle::cuda
