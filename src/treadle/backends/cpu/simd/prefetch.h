// Asking for weights before they are needed.
#pragma once

#include "treadle/backends/cpu/routines.h"
#include "treadle/backends/cpu/simd/vector.h"

namespace treadle::cpu::TREADLE_SET {

/// The passes over one chunk take turns at prefetching, so that memory is busy during all of them.
///
/// Intel's own prefetcher follows each page apart. So a reader that is at piece p of a run of eight asks for that piece
/// of a later run, the later the lower p: eight runs are on their way at once, which gains a fifth over one. AMD's
/// loses a fifth by that, and gets the lines at a fixed distance.
struct PrefetchTurn {
  const std::byte* chunk;
  unsigned pieces;  // a bit for each of the eight that this pass asks for
  int distance;     // 0 to stagger

  static TREADLE_INLINE PrefetchTurn of(const std::byte* chunk, int chunk_bytes, int pass, int passes) {
    constexpr unsigned every[] = {0, 0xFF, 0x55, 0x49, 0x11, 0x21, 0x41, 0x81, 0x01};  // each n-th bit
    return {chunk, pass < 8 ? every[smaller(passes, 8)] << pass : 0, staggers_prefetch ? 0 : chunk_bytes + 2304};
  }

  /// For the only pass over one of two panels that are read side by side.
  static TREADLE_INLINE PrefetchTurn beside(const std::byte* chunk) {
    return {chunk, 0xFF, staggers_prefetch ? 0 : 256 + 32 * vector_bytes};  // a step grows with the vectors
  }

  /// The reader has reached piece `index` of the chunk.
  template <int bytes>
  TREADLE_INLINE void at(int index) const {
    if ((pieces >> index % 8 & 1) == 0) return;
    constexpr int run_bytes = 8 * bytes;
    constexpr int stride = (4096 + run_bytes - 1) / run_bytes * run_bytes;  // whole runs, and at least a page
    const std::byte* ahead = chunk + index * bytes + (distance != 0 ? distance : (8 - index % 8) * stride);
    TREADLE_UNROLL
    for (int i = 0; i < bytes; i += 64) __builtin_prefetch(ahead + i);
  }
};

}  // namespace treadle::cpu::TREADLE_SET
