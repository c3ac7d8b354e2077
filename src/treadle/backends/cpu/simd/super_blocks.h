// Formats with blocks of 256, whose sums stay exact integers through a whole chunk.
#pragma once

#include "treadle/backends/cpu/simd/codes.h"

namespace treadle::cpu::TREADLE_SET {

/// Affine formats have groups of 32. Symmetric ones have groups of 16, and codes centred on 32.
template <int bits, bool affine>
struct SuperBlocks {
  using Chunk = SuperBlockChunk;
  using Expanded = ExpandedCodes;
  using Total = Ints;

  static constexpr int tile_tokens = registers == 32 ? 6 : 4;
  static constexpr int factor_vectors = affine ? 2 : 1;
  static constexpr int header_bytes = (factor_vectors + (affine ? 6 : 8)) * vector_bytes;
  static constexpr int chunk_bytes = header_bytes + 16 * bits * vector_bytes;
  static constexpr int step_bytes = chunk_bytes / 8;
  static constexpr int runs = bits == 4 ? 1 : 2;  // in 32 columns, each with a sum that fits 16 bits

  PackedCodes<bits> packed;
  Ints scales[affine ? 8 : 16][2];
  Ints minimums[4][2];  // of two groups each
  Floats scale_factors[2];
  Floats minimum_factors[2];  // negated

  TREADLE_INLINE SuperBlocks(const std::byte* chunk, int /*columns*/, const quant::BlockFormat* /*format*/)
      : packed{chunk + header_bytes} {
    TREADLE_UNROLL
    for (int half = 0; half < 2; ++half) {
      scale_factors[half] = load_f16(chunk + 2 * lanes * half);
      const auto word = [&](int index) {
        return load<Ints>(chunk + (factor_vectors + (affine ? 3 : 4) * half + index) * vector_bytes);
      };
      TREADLE_UNROLL
      for (int i = 0; i < (affine ? 8 : 16); ++i) {
        scales[i][half] = scale_from_byte(affine ? word(i / 4) & 63 * each_byte : word(i / 4), i % 4);
      }
      if constexpr (affine) {
        minimum_factors[half] = -load_f16(chunk + vector_bytes + 2 * lanes * half);
        const Ints spread = (shift(word(0), -6) & 3 * each_byte) | (shift(word(1), -4) & 12 * each_byte) |
                            (shift(word(2), -2) & 48 * each_byte);
        TREADLE_UNROLL
        for (int i = 0; i < 4; ++i) minimums[i][half] = shift(i < 2 ? word(2) : spread, -8 * (i % 2)) & 0x003F003F;
      }
    }
  }

  TREADLE_INLINE Expanded expand() const { return {packed, 8}; }

  static constexpr int steps() { return 8; }

  template <int tokens, class Codes>
  TREADLE_INLINE void add_step(const Codes& codes, int group, const Chunk* x, Total (&totals)[tokens][2]) const {
    TREADLE_UNROLL
    for (int run = 0; run < runs; ++run) add_run(codes, group, run, x, totals);
  }

  template <int tokens, class Codes>
  TREADLE_INLINE void finish_tile(const Codes& /*codes*/, const Chunk* x, Total (&totals)[tokens][2],
                                  PanelSums* out) const {
    TREADLE_UNROLL
    for (int t = 0; t < tokens; ++t) finish(totals[t], x[t], out[t]);
  }

  template <int tokens, class Codes>
  TREADLE_INLINE void add_run(const Codes& codes, int group, int run, const Chunk* x, Ints (&totals)[tokens][2]) const {
    Ints sums[tokens][2];
    TREADLE_UNROLL
    for (int i = 0; i < 2 * tokens; ++i) {
      sums[i / 2][i % 2] = affine ? new_sum() : repeat(x[i / 2].centering[2 * group + run]);
    }
    add_quads<bits, 8 / runs>(codes, group, 4 * run, x, sums);
    TREADLE_UNROLL
    for (int i = 0; i < 2 * tokens; ++i) {
      Ints& total = totals[i / 2][i % 2];
      total = add_scaled(total, sums[i / 2][i % 2], scales[affine ? group : 2 * group + run][i % 2]);
    }
  }

  /// Leaves the integers: adds one token's exact totals for this chunk to its sums.
  TREADLE_INLINE void finish(const Ints (&totals)[2], const Chunk& x, PanelSums& out) const {
    TREADLE_UNROLL
    for (int half = 0; half < 2; ++half) {
      Floats sum = to_floats(totals[half]) * scale_factors[half];
      if constexpr (affine) {
        Ints offset = new_sum();
        TREADLE_UNROLL
        for (int i = 0; i < 4; ++i) offset = add_pairs(offset, minimums[i][half], repeat_word(x.sums + 2 * i));
        sum = multiply_add(to_floats(offset), minimum_factors[half], sum);
      }
      out[half] = multiply_add(sum, repeat(x.scale), out[half]);
    }
  }
};

}  // namespace treadle::cpu::TREADLE_SET
