// Asking for weights before they are needed.
#pragma once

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

/// The passes over one chunk take turns at prefetching, so that memory is busy during all of them.
struct PrefetchTurn {
  const std::byte* chunk;
  unsigned pieces;  // a bit for each of the eight that this pass asks for

  static TREADLE_INLINE PrefetchTurn of(const std::byte* chunk, int pass, int passes) {
    constexpr unsigned every[] = {0, 0xFF, 0x55, 0x49, 0x11, 0x21, 0x41, 0x81, 0x01};  // each n-th bit
    return {chunk, pass < 8 ? every[smaller(passes, 8)] << pass : 0};
  }

  /// The reader has reached piece `index` of the chunk.
  template <int bytes>
  TREADLE_INLINE void at(int index) const {
    if ((pieces >> index % 8 & 1) != 0) prefetch_ahead<bytes>(chunk + index * bytes, index % 8);
  }
};

}  // namespace treadle::cpu::TREADLE_SET
