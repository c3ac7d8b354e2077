// The codes of one chunk of a panel (linalg/panels.h), read in place or expanded once for many tokens.
#pragma once

#include "treadle/backends/cpu/routines.h"
#include "treadle/backends/cpu/simd/prefetch.h"

namespace treadle::cpu::TREADLE_SET {

/// A group is 32 columns.
template <int bits>
struct PackedCodes {
  const std::byte* codes;

  TREADLE_INLINE Ints get(int group, int quad, int half) const {
    const auto vector = [&](int index) { return load<Ints>(codes + (group * 2 * bits + index) * vector_bytes); };
    if constexpr (bits == 8) {
      return byte_weights(vector(2 * quad + half));
    } else {
      const Ints low = shift(vector(quad), -4 * half) & 15 * each_byte;
      if constexpr (bits == 4) return low;
      constexpr int extra = bits - 4;
      const Ints high = shift(vector(8 + half * extra + quad * extra / 8), 4 - quad * extra % 8);
      return low | (high & ((1 << extra) - 1) * 16 * each_byte);
    }
  }
};

/// Codes of four bits that stand for levels.
struct TableCodes : PackedCodes<4> {
  Ints levels;

  TREADLE_INLINE Ints get(int group, int quad, int half) const {
    return look_up(levels, PackedCodes::get(group, quad, half));
  }
};

struct ExpandedCodes {
  Ints codes[8][8][2];

  template <class Packed>
  TREADLE_INLINE ExpandedCodes(const Packed& packed, int groups) {
    for (int group = 0; group < groups; ++group) {
      TREADLE_UNROLL
      for (int i = 0; i < 16; ++i) codes[group][i / 2][i % 2] = packed.get(group, i / 2, i % 2);
    }
  }

  TREADLE_INLINE Ints get(int group, int quad, int half) const { return codes[group][quad][half]; }
};

/// Adds `quads` quads of one group, from `first`, to each token's two running sums.
template <int bits, int quads, int tokens, class Codes, class Chunk>
TREADLE_INLINE void add_quads(const Codes& codes, int group, int first, const Chunk* x, Ints (&sums)[tokens][2]) {
  TREADLE_UNROLL
  for (int quad = first; quad < first + quads; ++quad) {
    const Ints weights[2] = {codes.get(group, quad, 0), codes.get(group, quad, 1)};
    TREADLE_UNROLL
    for (int t = 0; t < tokens; ++t) {
      const Ints values = repeat_word(x[t].codes + 32 * group + 4 * quad);
      TREADLE_UNROLL
      for (int half = 0; half < 2; ++half) {
        Ints& sum = sums[t][half];
        sum = bits == 8 ? dot_bytes(sum, weights[half], values) : dot(sum, weights[half], values);
      }
    }
  }
}

/// One token's sums for the rows of a panel.
using PanelSums = Floats[2];

}  // namespace treadle::cpu::TREADLE_SET
