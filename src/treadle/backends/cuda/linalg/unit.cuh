// The bytes of a unit. Lane l of a warp owns rows l / 4 and l / 4 + 8, and finds what it needs of them in whole
// 16-byte words, side by side with its neighbours'.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include "treadle/backends/cuda/linalg/product.h"
#include "treadle/quant/packing.h"

namespace treadle::cuda {

inline constexpr int plane_bytes = 512;  // 16 for each lane
inline constexpr uint32_t each_byte = 0x01010101;

/// A block format. It takes the bits of the file, except that scales of 6 bits become bytes.
///
///   planes     [bits][lane][word]    a word is one of an mma's four, with four values of one row
///   scales     [row % 8][row / 8][group]
///   minimums   [lane][row / 8][group % 2], for the groups that have group / 2 = lane % 4
///   factors    [row % 8][row / 8][of scales, of minimums]     in formats of 256 values
///
/// A kernel multiplies by the byte that has a code in its top bits, signed if the format is symmetric, so no zero point
/// is left. Plane p < 4 holds the top four bits of the 32-value runs 2p (low) and 2p + 1 (high), and later planes the
/// rest. With 8 bits, plane p is run p. A table's codes fill a word's halves, as a byte permutation takes them.
template <DType format>
struct Unit {
  using Packing = quant::Packing<format>;

  static constexpr DType dtype = format;
  static constexpr bool super = Packing::values == 256;
  static constexpr Form form = super ? Form::super_block : Form::small_block;
  static constexpr int groups = 256 / Packing::group_values;
  static constexpr int scale_bytes = super || Packing::exponent_scale ? 1 : 2;
  static constexpr int factor_count = Packing::affine ? 2 : 1;
  static constexpr int scales_at = Packing::bits * plane_bytes;
  static constexpr int minimums_at = scales_at + tile_rows * groups * scale_bytes;
  static constexpr int factors_at = minimums_at + (Packing::affine ? tile_rows * groups * scale_bytes : 0);
  static constexpr int bytes = factors_at + (super ? tile_rows * factor_count * 2 : 0);

  /// How many times too large the multiplied byte is.
  static constexpr int excess = Packing::looks_up ? 1 : 1 << (8 - Packing::bits);
  static constexpr int extra_bits = Packing::bits == 8 ? 0 : Packing::bits - 4;

  /// Within a plane: the word that holds values k to k + 3 of a run.
  static constexpr int word_at(int row, int k) { return (row % 8 * 4 + k % 16 / 4) * 16 + (k / 16 * 2 + row / 8) * 4; }
  static constexpr int scale_at(int row, int group) {
    return scales_at + ((row % 8 * 2 + row / 8) * groups + group) * scale_bytes;
  }
  static constexpr int minimum_at(int row, int group) {
    return minimums_at + (((row % 8 * 4 + group / 2) * 2 + row / 8) * 2 + group % 2) * scale_bytes;
  }
  static constexpr int factor_at(int row) { return factors_at + (row % 8 * 2 + row / 8) * factor_count * 2; }
};

/// A float format: [16 values of a row][lane][word], where a word has two values. For f32, two planes take a pair each.
template <DType format, class Number>
struct FloatUnit {
  using Value = Number;

  static constexpr DType dtype = format;
  static constexpr Form form = format == DType::f16 ? Form::f16 : Form::bf16;
  static constexpr int bytes = tile_rows * 64 * sizeof(Value);

  static constexpr int value_at(int row, int k) {
    const int lane = row % 8 * 4 + k % 8 / 2;
    const int word = k % 16 / 8 * 2 + row / 8;
    if (sizeof(Value) == 2) return k / 16 * plane_bytes + lane * 16 + word * 4 + k % 2 * 2;
    return (k / 16 * 2 + k % 2) * plane_bytes + lane * 16 + word * 4;
  }
};

template <>
struct Unit<DType::f32> : FloatUnit<DType::f32, float> {};
template <>
struct Unit<DType::f16> : FloatUnit<DType::f16, __half> {};
template <>
struct Unit<DType::bf16> : FloatUnit<DType::bf16, __nv_bfloat16> {};

template <class Format>
inline constexpr bool holds_floats = column_values(Format::form) == 64;

/// Calls `use(Unit<dtype>())` for a format of the common set, on the host or on the device.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Use>
__host__ __device__ __forceinline__ void with_unit(DType dtype, Use&& use) {
  switch (dtype) {
    case DType::f32: return use(Unit<DType::f32>());
    case DType::f16: return use(Unit<DType::f16>());
    case DType::bf16: return use(Unit<DType::bf16>());
    case DType::q4_0: return use(Unit<DType::q4_0>());
    case DType::q4_1: return use(Unit<DType::q4_1>());
    case DType::q5_0: return use(Unit<DType::q5_0>());
    case DType::q5_1: return use(Unit<DType::q5_1>());
    case DType::q8_0: return use(Unit<DType::q8_0>());
    case DType::q4_k: return use(Unit<DType::q4_k>());
    case DType::q5_k: return use(Unit<DType::q5_k>());
    case DType::q6_k: return use(Unit<DType::q6_k>());
    case DType::mxfp4: return use(Unit<DType::mxfp4>());
    default: return;
  }
}

template <class T>
__device__ __forceinline__ T read(const std::byte* at) {
  return *reinterpret_cast<const T*>(at);
}

template <class T>
__device__ __forceinline__ void write(std::byte* at, T value) {
  *reinterpret_cast<T*>(at) = value;
}

/// 2^(exponent - 128)
__device__ __forceinline__ float power_of_two(uint32_t exponent) {
  return __uint_as_float(exponent < 2 ? 0x00200000U << exponent : (exponent - 1) << 23);
}

template <class Packing, int code>
inline constexpr uint32_t level_byte = (Packing::levels[code] - Packing::zero) & 0xFF;

/// The signed levels of four codes.
template <class Packing, int first>
inline constexpr uint32_t level_word = level_byte<Packing, first> | level_byte<Packing, first + 1> << 8 |
                                       level_byte<Packing, first + 2> << 16 | level_byte<Packing, first + 3> << 24;

/// The signed levels of the four codes in the low 16 bits.
template <class Packing>
__device__ __forceinline__ uint32_t look_up(uint32_t codes) {
  return __byte_perm(__byte_perm(level_word<Packing, 0>, level_word<Packing, 4>, codes & 0x7777),
                     __byte_perm(level_word<Packing, 8>, level_word<Packing, 12>, codes & 0x7777),
                     0x3210 | (codes & 0x8888) >> 1);
}

/// The four bytes that a kernel multiplies, of run `run`. `plane(p)` gives the word of plane p.
template <class Format, class Plane>
__device__ __forceinline__ uint32_t code_word(int run, const Plane& plane) {
  using Packing = typename Format::Packing;
  if constexpr (Packing::bits == 8) {
    return plane(run);
  } else if constexpr (Packing::looks_up) {
    return look_up<Packing>(plane(run / 2) >> run % 2 * 16);
  } else {
    uint32_t word = plane(run / 2) << (run % 2 == 0 ? 4 : 0) & 0xF0 * each_byte;
    if constexpr (Format::extra_bits > 0) {
      constexpr int bits = Format::extra_bits;
      const uint32_t extra = plane(4 + run * bits / 8);
      const int shift = 4 - bits - run * bits % 8;
      word |= (shift >= 0 ? extra << shift : extra >> -shift) & (16 - (16 >> bits)) * each_byte;
    }
    return word;
  }
}

/// One weight, exactly as the file's codec gives it.
template <class Format>
__device__ __forceinline__ float unit_value(const std::byte* unit, int row, int k) {
  if constexpr (holds_floats<Format>) {
    return static_cast<float>(read<typename Format::Value>(unit + Format::value_at(row, k)));
  } else {
    using Packing = typename Format::Packing;
    const auto plane = [&](int p) { return read<uint32_t>(unit + p * plane_bytes + Format::word_at(row, k % 32)); };
    const uint32_t byte = code_word<Format>(k / 32, plane) >> k % 4 * 8;
    const int code = (Packing::affine ? static_cast<uint8_t>(byte) : static_cast<int8_t>(byte)) / Format::excess;
    const int group = k / Packing::group_values;
    const auto half = [&](int at) { return __half2float(read<__half>(unit + at)); };
    float scale = 0;
    float minimum = 0;
    if constexpr (Format::super) {
      scale = half(Format::factor_at(row)) * read<int8_t>(unit + Format::scale_at(row, group));
      if (Packing::affine)
        minimum = half(Format::factor_at(row) + 2) * read<uint8_t>(unit + Format::minimum_at(row, group));
    } else {
      const int at = Format::scale_at(row, group);
      scale = Packing::exponent_scale ? power_of_two(read<uint8_t>(unit + at)) : half(at);
      if (Packing::affine) minimum = half(Format::minimum_at(row, group));
    }
    return __fmul_rn(scale, static_cast<float>(code)) - minimum;
  }
}

}  // namespace treadle::cuda
