// Floats that the blocks of one kernel pass to each other without a barrier or a fence. Each launch writes every word
// once, with its own parity in the lowest bit, so a reader can tell a new value from the last launch's.
#pragma once

#include "treadle/backends/cuda/exchange_ptx.cuh"
#include "treadle/backends/cuda/launch.cuh"
#include "treadle/backends/cuda/warp.cuh"

namespace treadle::cuda {

struct Mail {
  uint32_t parity;  // 1 in the first launch, since the words begin as zeros

  __device__ __forceinline__ void send(uint32_t* word, float value) const {
    ptx::store_relaxed(word, (__float_as_uint(value) & ~1U) | parity);
  }

  /// The value in a word. The lowest bit of `stale` is set if it is not this launch's yet.
  __device__ __forceinline__ float open(uint32_t word, uint32_t& stale) const {
    stale |= word ^ parity;
    return __uint_as_float(word & ~1U);
  }
};

/// A whole warp calls `read(stale)` until nothing is stale. It gives up after some seconds, and does not hang.
template <class Read>
__device__ __forceinline__ void await_mail(const Fault& lost, const Read& read) {
  constexpr int most_tries = 1 << 23;
#pragma unroll 1
  for (int tries = 0; tries < most_tries; ++tries) {
    uint32_t stale = 0;
    read(stale);
    if (__ballot_sync(all_lanes, (stale & 1) != 0) == 0) return;
    ptx::yield_to_other_blocks();
  }
  report(lost, blockIdx.x);
}

}  // namespace treadle::cuda
