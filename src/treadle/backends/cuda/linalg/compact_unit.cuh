// A unit that takes exactly the file's bytes, for formats that planes would enlarge. A row's bytes of one column are
// read as words, and a tail of 16 bits where one is left:
//
//   words   [row / 8][word][row % 8]    so that a warp that reads four words of eight rows meets every bank once
//   tails   [row % 8][row / 8]
//
// A format says how its words become values, and the same functions serve products, embeddings and casts.
#pragma once

#include "treadle/backends/cuda/linalg/unit.cuh"

namespace treadle::cuda {

/// A row has `count` bytes in a column. The first `lead` of the file's go last, which aligns the others.
template <Form input_form, int count, int lead = 0>
struct CompactUnit {
  static constexpr bool compact = true;
  static constexpr Form form = input_form;
  static constexpr int row_bytes = count;
  static constexpr int bytes = tile_rows * count;

  /// Where the file has a row's byte.
  static constexpr int source_of(int byte) { return (byte + lead) % count; }

  static constexpr int word_at(int row, int word) { return (row / 8 * (count / 4) + word) * 32 + row % 8 * 4; }
  static constexpr int tail_at(int row) { return count / 4 * 4 * tile_rows + row % 8 * 4 + row / 8 * 2; }
};

template <class Format>
concept Compact = Format::compact;

/// One row of a unit.
template <class Format>
struct UnitRow {
  const std::byte* unit;
  int row;

  __device__ __forceinline__ uint32_t word(int index) const {
    return read<uint32_t>(unit + Format::word_at(row, index));
  }
  __device__ __forceinline__ uint32_t tail() const { return read<uint16_t>(unit + Format::tail_at(row)); }
};

/// The same from a column of the file's blocks. Zeros lie past `size` bytes.
template <class Format>
struct FileRow {
  const std::byte* blocks;
  int64_t size;

  __device__ __forceinline__ uint32_t word(int index) const { return pair(4 * index) | pair(4 * index + 2) << 16; }
  __device__ __forceinline__ uint32_t tail() const { return pair(Format::row_bytes - 2); }

  __device__ __forceinline__ uint32_t pair(int at) const { return byte(at) | byte(at + 1) << 8; }
  __device__ __forceinline__ uint32_t byte(int at) const {
    const int source = Format::source_of(at);
    return source < size ? read<uint8_t>(blocks + source) : 0;
  }
};

/// `count` bits of a row from bit `first + offset` on, within the word of `first`. Only `offset` differs between lanes.
template <int count, class Row>
__device__ __forceinline__ uint32_t bits_of(const Row& row, int first, int offset = 0) {
  return row.word(first / 32) >> offset >> first % 32 & ((1U << count) - 1);
}

__device__ __forceinline__ float from_half(uint32_t bits) { return __half2float(__ushort_as_half(bits)); }

/// Takes `zero` from each of four bytes below 128.
__device__ __forceinline__ uint32_t less_zero(uint32_t codes, uint32_t zero) {
  return (codes + (128 - zero) * each_byte) ^ 128 * each_byte;
}

/// A column of 256 values as signed bytes under scales, which BlockFragments multiplies. A format has
///
///   quad(row, part, lane)   the bytes of the four values from 16 * part + 4 * lane on
///   scale(row, group)       an integer, or a float with the form `small_block`
///   factor(row)             of all the scales
template <int count, int lead = 0, int group_count = 8, Form input_form = Form::super_block>
struct IntegerUnit : CompactUnit<input_form, count, lead> {
  using Packing = quant::packing::Fields<256, count, 256 / group_count, 8, false>;

  static constexpr bool super = input_form == Form::super_block;
  static constexpr int groups = group_count;

  __device__ __forceinline__ static int scale(const auto& /*row*/, int /*group*/) { return 1; }
  __device__ __forceinline__ static float factor(const auto& row) { return from_half(row.tail()); }
};

/// The sum of two such readings of the same bytes.
template <class Format>
concept TwoTerms = requires {
  typename Format::First;
  typename Format::Second;
};

/// A column of 64 values as f16 numbers under one f32 scale, which is the first word. A format has
///
///   pairs(row, part, lane)  the numbers of the two values from 16 * part + 2 * lane on, and of the two 8 further
///   level(row, k)           a value's number, unrounded
template <int count>
struct ScaledFloatUnit : CompactUnit<Form::f16, count> {
  __device__ __forceinline__ static float factor(const auto& row) { return __uint_as_float(row.word(0)); }
};

/// One weight, exactly as the file's codec gives it.
template <class Format, class Row>
__device__ __forceinline__ float compact_value(const Row& row, int k) {
  if constexpr (holds_floats<Format>) {
    return Format::level(row, k) * Format::factor(row);
  } else if constexpr (TwoTerms<Format>) {
    return compact_value<typename Format::First>(row, k) + compact_value<typename Format::Second>(row, k);
  } else {
    const auto code = static_cast<int8_t>(Format::quad(row, k / 16, k / 4 % 4) >> k % 4 * 8);
    return Format::factor(row) * Format::scale(row, k * Format::groups / 256) * code;
  }
}

/// The same from a unit of either kind.
template <class Format>
__device__ __forceinline__ float any_unit_value(const std::byte* unit, int row, int k) {
  if constexpr (Compact<Format>) {
    return compact_value<Format>(UnitRow<Format>{unit, row}, k);
  } else {
    return unit_value<Format>(unit, row, k);
  }
}

}  // namespace treadle::cuda
