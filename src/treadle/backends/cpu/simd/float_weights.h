// f32, f16 and bf16 weights, multiplied in f32.
#pragma once

#include "treadle/backends/cpu/simd/codes.h"

namespace treadle::cpu::TREADLE_SET {

struct ExpandedFloats {
  Floats weights[chunk_values][2];

  template <class Packed>
  TREADLE_INLINE ExpandedFloats(const Packed& packed, int columns) {
    for (int column = 0; column < columns; ++column) {
      weights[column][0] = packed.get(column, 0);
      weights[column][1] = packed.get(column, 1);
    }
  }

  TREADLE_INLINE Floats get(int column, int half) const { return weights[column][half]; }
};

template <DType dtype>
struct FloatWeights {
  using Chunk = FloatChunk;
  using Expanded = ExpandedFloats;
  using Total = Floats;

  static constexpr int tile_tokens = registers == 32 ? 12 : 6;
  /// Expanding a chunk pays only for more tiles than this. f32 has nothing to expand, and bf16 widens faster than f16.
  static constexpr int most_packed_tiles = dtype == DType::f32 ? INT32_MAX : (dtype == DType::bf16 ? 7 : 2);
  static constexpr int column_bytes = (dtype == DType::f32 ? 2 : 1) * vector_bytes;
  static constexpr int chunk_bytes = chunk_values * column_bytes;
  static constexpr int step_bytes = 512;
  static constexpr int step_columns = step_bytes / column_bytes;

  struct Packed {
    const std::byte* chunk;

    TREADLE_INLINE Floats get(int column, int half) const {
      const std::byte* at = chunk + column * column_bytes;
      if constexpr (dtype == DType::f32) return load<Floats>(at + half * vector_bytes);
      if constexpr (dtype == DType::f16) return load_f16(at + half * vector_bytes / 2);
      return as_floats(half == 0 ? shift(load<Ints>(at), 16) : load<Ints>(at) & ~0xFFFF);
    }
  };

  Packed packed;
  int columns;

  TREADLE_INLINE FloatWeights(const std::byte* chunk, int count, const quant::BlockFormat* /*format*/)
      : packed{chunk}, columns(count) {}

  TREADLE_INLINE Expanded expand() const { return {packed, columns}; }

  template <int tokens, class Weights>
  static TREADLE_INLINE void add_column(const Weights& weights, int column, const Chunk* x, Floats (&sums)[tokens][2]) {
    const Floats both[2] = {weights.get(column, 0), weights.get(column, 1)};
    TREADLE_UNROLL
    for (int t = 0; t < tokens; ++t) {
      const Floats value = repeat(x[t].values[column]);
      sums[t][0] = multiply_add(both[0], value, sums[t][0]);
      sums[t][1] = multiply_add(both[1], value, sums[t][1]);
    }
  }

  TREADLE_INLINE int steps() const { return columns / step_columns; }

  template <int tokens, class Weights>
  TREADLE_INLINE void add_step(const Weights& weights, int step, const Chunk* x, Total (&sums)[tokens][2]) const {
#pragma GCC unroll 4
    for (int i = 0; i < step_columns; ++i) add_column(weights, step * step_columns + i, x, sums);
  }

  template <int tokens, class Weights>
  TREADLE_INLINE void finish_tile(const Weights& weights, const Chunk* x, Total (&sums)[tokens][2],
                                  PanelSums* out) const {
    for (int column = steps() * step_columns; column < columns; ++column) add_column(weights, column, x, sums);
    TREADLE_UNROLL
    for (int i = 0; i < 2 * tokens; ++i) out[i / 2][i % 2] += sums[i / 2][i % 2];
  }
};

}  // namespace treadle::cpu::TREADLE_SET
