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

  /// A whole warp has filled `words`. It calls `ask()` to do so again until all are this launch's, but gives up after
  /// some seconds, and does not hang.
  template <int count, class Ask>
  __device__ __forceinline__ void receive(const uint32_t (&words)[count], float (&values)[count], const Fault& lost,
                                          const Ask& ask) const {
    constexpr int most_tries = 1 << 23;
    int tries = 0;
#pragma unroll 1
    for (; tries < most_tries; ++tries) {
      uint32_t stale = 0;
#pragma unroll
      for (const uint32_t word : words) stale |= word ^ parity;
      if (!__any_sync(all_lanes, (stale & 1) != 0)) break;
      ptx::yield_to_other_blocks();
      ask();
    }
    if (tries == most_tries) report(lost, blockIdx.x);
#pragma unroll
    for (int i = 0; i < count; ++i) values[i] = __uint_as_float(words[i] & ~1U);
  }
};

}  // namespace treadle::cuda
