// The codes of one chunk of a panel (linalg/panels.h), read in place or expanded once for many tokens.
#pragma once

#include "treadle/backends/cpu/routines.h"
#include "treadle/backends/cpu/simd/vector.h"

namespace treadle::cpu::TREADLE_SET {

/// For a reader that is at piece `piece` (0 to 7) of a run of eight pieces of `bytes`: asks for the same piece of a
/// later run, the later the lower the piece. Eight runs are then on their way at once, each in order. The processor's
/// own prefetcher follows each page apart, so one reader gets the bandwidth of eight streams: a fifth more than of one.
template <int bytes>
TREADLE_INLINE void prefetch_ahead(const std::byte* at, int piece) {
  constexpr int run_bytes = 8 * bytes;
  constexpr int stride = (4096 + run_bytes - 1) / run_bytes * run_bytes;  // whole runs, and at least a page
  const std::byte* ahead = at + (8 - piece) * stride;
  TREADLE_UNROLL
  for (int i = 0; i < bytes; i += 64) __builtin_prefetch(ahead + i);
}

/// Asks for the chunk after a family's own, in a number of steps.
class ChunkPrefetch {
 public:
  template <class Family>
  TREADLE_INLINE ChunkPrefetch(const Family& family, int steps)
      : next_(family.packed.chunk + Family::chunk_bytes), lines_((Family::chunk_bytes / 64 + steps) / steps) {}

  TREADLE_INLINE void step() {
    for (int line = 0; line < lines_; ++line, next_ += 64) __builtin_prefetch(next_, 0, 2);
  }

 private:
  const std::byte* next_;
  int lines_;
};

/// `chunk_bytes` counts the header too.
template <int bits, int chunk_bytes>
struct PackedCodes {
  const std::byte* chunk;
  const std::byte* codes;

  /// A group is 32 columns.
  TREADLE_INLINE void begin_group(int group) const {
    prefetch_ahead<chunk_bytes / 8>(chunk + group * (chunk_bytes / 8), group);
  }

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

struct ExpandedCodes {
  Ints codes[8][8][2];

  template <class Packed>
  TREADLE_INLINE ExpandedCodes(const Packed& packed, int groups) {
    for (int group = 0; group < groups; ++group) {
      TREADLE_UNROLL
      for (int i = 0; i < 16; ++i) codes[group][i / 2][i % 2] = packed.get(group, i / 2, i % 2);
    }
  }

  TREADLE_INLINE void begin_group(int /*group*/) const {}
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
