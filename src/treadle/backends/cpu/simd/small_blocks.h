// Formats with blocks of 32, whose sums leave the integers after each block.
#pragma once

#include <type_traits>

#include "treadle/backends/cpu/simd/codes.h"

namespace treadle::cpu::TREADLE_SET {

/// With `table`, codes of four bits stand for levels. Those are below 32 and a scale is one byte of exponent, unless
/// `bits` is 8.
template <int bits, bool affine, bool table = false>
struct SmallBlocks {
  using Chunk = SmallBlockChunk;
  using Expanded = ExpandedCodes;
  using Total = Floats;

  static constexpr int tile_tokens = registers == 32 ? 6 : 4;
  static constexpr bool exponent = table && bits != 8;
  static constexpr int factor_bytes = exponent ? panel_rows : (affine ? 2 : 1) * vector_bytes;  // of one block
  static constexpr int chunk_bytes = 8 * (factor_bytes + 2 * (table ? 4 : bits) * vector_bytes);
  static constexpr int step_bytes = chunk_bytes / 8;
  static constexpr int runs = split_sums && (bits == 5 || exponent) ? 2 : 1;  // in a block, so that no sum overflows
  static constexpr bool centered = bits == 8 && byte_shift == 128;

  int blocks;
  std::conditional_t<table, TableCodes, PackedCodes<bits>> packed;
  Floats scales[8][2];
  Floats offsets[8][2];  // the value of a code of 0

  TREADLE_INLINE SmallBlocks(const std::byte* chunk, int columns, const quant::BlockFormat* format)
      : blocks(columns / 32) {
    packed.codes = chunk + blocks * factor_bytes;
    if constexpr (table)
      packed.levels = exponent ? load_table(format->levels) : byte_weights(load_table(format->levels));
    for (int block = 0; block < blocks; ++block) {
      TREADLE_UNROLL
      for (int half = 0; half < 2; ++half) {
        const std::byte* factors = chunk + block * factor_bytes + (exponent ? 1 : 2) * lanes * half;
        scales[block][half] = exponent ? as_floats(shift(load_i8(factors) & 255, 23)) * 0.5f : load_f16(factors);
        if constexpr (affine) {
          offsets[block][half] = -load_f16(factors + vector_bytes);
        } else if constexpr (!centered) {
          offsets[block][half] = scales[block][half] * static_cast<float>(-format->zero);
        }
      }
    }
  }

  /// For a family with another header, which sets the scales and offsets itself.
  TREADLE_INLINE SmallBlocks(int count, const std::byte* codes) : blocks(count) { packed.codes = codes; }

  TREADLE_INLINE Expanded expand() const { return {packed, blocks}; }

  TREADLE_INLINE int steps() const { return blocks; }

  template <int tokens, class Codes>
  TREADLE_INLINE void add_step(const Codes& codes, int block, const Chunk* x, Total (&results)[tokens][2]) const {
    Ints totals[tokens][2] = {};
    add_block(codes, block, x, totals);
    TREADLE_UNROLL
    for (int i = 0; i < 2 * tokens; ++i) {
      const int t = i / 2;
      const int half = i % 2;
      Floats& result = results[t][half];
      result = multiply_add(to_floats(totals[t][half]) * x[t].scales[block], scales[block][half], result);
      if constexpr (!centered) result = multiply_add(offsets[block][half], repeat(x[t].sums[block]), result);
    }
  }

  template <int tokens, class Codes>
  TREADLE_INLINE void finish_tile(const Codes& /*codes*/, const Chunk* /*x*/, Total (&results)[tokens][2],
                                  PanelSums* out) const {
    TREADLE_UNROLL
    for (int i = 0; i < 2 * tokens; ++i) out[i / 2][i % 2] += results[i / 2][i % 2];
  }

  template <int tokens, class Codes>
  static TREADLE_INLINE void add_block(const Codes& codes, int block, const Chunk* x, Ints (&totals)[tokens][2]) {
    TREADLE_UNROLL
    for (int run = 0; run < runs; ++run) {
      Ints sums[tokens][2];
      TREADLE_UNROLL
      for (int i = 0; i < 2 * tokens; ++i) sums[i / 2][i % 2] = new_sum();
      add_quads<bits, 8 / runs>(codes, block, 4 * run, x, sums);
      TREADLE_UNROLL
      for (int i = 0; i < 2 * tokens; ++i)
        totals[i / 2][i % 2] += bits == 8 ? sums[i / 2][i % 2] : widen(sums[i / 2][i % 2]);
    }
  }
};

}  // namespace treadle::cpu::TREADLE_SET
