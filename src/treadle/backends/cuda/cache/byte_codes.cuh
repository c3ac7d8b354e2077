// The two formats of a cache that have a byte for each value: blocks of a scale and then codes.
#pragma once

#include <cuda_fp16.h>

#include "treadle/backends/cuda/warp.cuh"
#include "treadle/quant/dtype.h"
#include "treadle/quant/fp8_encoding.h"

namespace treadle::cuda {

template <int Values, int ScaleBytes>
struct ByteBlocks {
  static constexpr int block_values = Values;

  /// Both from the start of a row.
  static constexpr int block_at(unsigned column) { return column / Values * (Values + ScaleBytes); }
  static constexpr int code_at(unsigned column) { return block_at(column) + ScaleBytes + column % Values; }
  /// In whole blocks.
  static constexpr int bytes_of(unsigned values) { return block_at(values + Values - 1); }
};

/// Magnitudes order like their bits, with NaN on top, so that it reaches the scale.
__device__ __forceinline__ float largest_in_warp(float first, float second = 0) {
  return __uint_as_float(__reduce_max_sync(all_lanes, max(__float_as_uint(first) << 1, __float_as_uint(second) << 1)) >>
                         1);
}

__device__ __forceinline__ half2 as_halves(uint32_t bits) { return *reinterpret_cast<const half2*>(&bits); }
__device__ __forceinline__ uint32_t bits_of(half2 pair) { return *reinterpret_cast<const uint32_t*>(&pair); }

/// A value is `levels` times its block's `factor`. `levels` takes two codes, each in both bytes of its half of the
/// word, and is always finite. A whole warp calls `write`, with its values of the block, 32 columns apart.
template <DType dtype>
struct ByteCodes;

template <>
struct ByteCodes<DType::q8_0> : ByteBlocks<32, 2> {
  __device__ __forceinline__ static half factor(const char* block) { return *reinterpret_cast<const half*>(block); }

  /// With 0x64 above it, a byte is the f16 of 1024 more.
  __device__ __forceinline__ static half2 levels(uint32_t codes) {
    return __hsub2(as_halves((codes & 0x00FF00FF) ^ 0x64806480), __float2half2_rn(1024 + 128));
  }

  __device__ __forceinline__ static void write(char* block, const float* values) {
    const int lane = threadIdx.x % warp_size;
    const float scale = largest_in_warp(values[0]) / 127;
    if (lane == 0) *reinterpret_cast<half*>(block) = __float2half_rn(scale);
    block[code_at(lane)] = static_cast<char>(__float2int_rn(scale > 0 ? roundf(values[0] * (1 / scale)) : 0));
  }
};

template <>
struct ByteCodes<DType::fp8> : ByteBlocks<64, 4> {
  __device__ __forceinline__ static half factor(const char* block) {
    return __float2half_rn(*reinterpret_cast<const float*>(block) * quant::fp8_step_over_scale);
  }

  __device__ __forceinline__ static half2 levels(uint32_t codes) {
    return as_halves((codes & 0x80008000) | (codes >> 1 & 0x3F803F80));
  }

  __device__ __forceinline__ static void write(char* block, const float* values) {
    const int lane = threadIdx.x % warp_size;
    const float step = __half2float(__float2half_rn(quant::fp8_step(largest_in_warp(values[0], values[1]))));
    if (lane == 0) *reinterpret_cast<float*>(block) = step / quant::fp8_step_over_scale;
    const float inverse = quant::fp8_inverse_scale(step);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      block[code_at(lane) + i * warp_size] = static_cast<char>(quant::to_e4m3(values[i] * inverse));
    }
  }
};

/// The two codes at an even place, in the low bytes of a word.
__device__ __forceinline__ uint32_t read_codes(const char* codes) { return *reinterpret_cast<const uint16_t*>(codes); }

/// Two neighbouring values of one block, as f16.
template <DType dtype>
__device__ __forceinline__ uint32_t expand_pair(const char* codes, half2 factor) {
  return bits_of(__hmul2(ByteCodes<dtype>::levels(__byte_perm(read_codes(codes), 0, 0x1100)), factor));
}

}  // namespace treadle::cuda
