// How blocks share out the items, and how a block's warps hand tiles to each other.
#pragma once

#include <algorithm>

#include "treadle/backends/cuda/flash/flash.h"
#include "treadle/backends/cuda/hopper_ptx.cuh"
#include "treadle/backends/cuda/launch.cuh"
#include "treadle/backends/cuda/warp.cuh"

namespace treadle::cuda::flash {

inline constexpr int group_threads = 4 * warp_size;
inline constexpr int consumer_threads = 2 * group_threads;
inline constexpr int threads = consumer_threads + group_threads;

__device__ __forceinline__ int lane() { return static_cast<int>(threadIdx.x % warp_size); }
/// The same in every lane, and the compiler knows it.
__device__ __forceinline__ int uniform(int value) { return __shfl_sync(all_lanes, value, 0); }
__device__ __forceinline__ int warpgroup() { return uniform(static_cast<int>(threadIdx.x / group_threads)); }
/// Of the item's rows, the first or the second that this thread has sums of.
__device__ __forceinline__ int own_row(int row) {
  return static_cast<int>(threadIdx.x / warp_size) * 16 + row * 8 + lane() / 4;
}

/// The barriers of a ring of buffers. The producer and the consumers each count their turns through it. Where threads
/// read a buffer themselves, `EachThread` has to release it; otherwise one lane speaks for its warp.
template <int Stages, bool EachThread>
struct Gates {
  __device__ void initialize(int filling_lanes = 1) {
    for (int stage = 0; stage < Stages; ++stage) {
      ptx::barrier_init(&full[stage], filling_lanes);
      ptx::barrier_init(&empty[stage], EachThread ? consumer_threads : consumer_threads / warp_size);
    }
  }

  /// The producer waits for the turn's buffer, and gets the barrier at which it then arrives.
  __device__ __forceinline__ uint64_t* claim(unsigned turn) {
    if (turn >= Stages) ptx::barrier_wait(&empty[turn % Stages], static_cast<int>((turn / Stages + 1) % 2));
    return &full[turn % Stages];
  }
  __device__ __forceinline__ void await(unsigned turn) {
    ptx::barrier_wait(&full[turn % Stages], static_cast<int>(turn / Stages % 2));
  }
  /// A whole warp calls it.
  __device__ __forceinline__ void release(unsigned turn) {
    if (EachThread || ptx::elect_lane()) ptx::barrier_arrive(&empty[turn % Stages]);
  }

  uint64_t full[Stages];
  uint64_t empty[Stages];
};

/// Makes the warpgroups start their products in turn, so that one has the tensor cores while the other exponentiates.
template <bool On = true>
class Baton {
 public:
  __device__ Baton() : own_(1 + warpgroup()) {
    if (own_ == 2) pass();
  }
  __device__ __forceinline__ void take() const {
    if constexpr (On) ptx::named_barrier_sync(own_, consumer_threads);
  }
  __device__ __forceinline__ void pass() const {
    if constexpr (On) ptx::named_barrier_arrive(3 - own_, consumer_threads);
  }
  /// Leaves no barrier half reached.
  __device__ void finish() const {
    if (own_ == 1) take();
  }

 private:
  int own_;  // a named barrier
};

/// The order of the items. Heads go in sections whose tiles stay in L2, and within one the caller puts heavy items
/// first.
class Schedule {
 public:
  /// `sharing` neighbouring heads meet the same `met_bytes`.
  Schedule(int ranks, int heads, int sharing, int64_t met_bytes, unsigned* taken, const Properties& properties)
      : items_(ranks * heads), ranks_(ranks), section_(heads), taken_(taken) {
    const int64_t fitting = std::max<int64_t>(properties.l2_bytes / 3 / std::max<int64_t>(met_bytes, 1), 1) * sharing;
    while (section_ > fitting || heads % section_ != 0) --section_;
  }

  LaunchShape shape(size_t shared_bytes, const Properties& properties) const {
    return {.grid = static_cast<unsigned>(std::min(items_, properties.multiprocessors)),
            .block = threads,
            .shared_bytes = shared_bytes,
            .overlap = true};
  }

  /// A whole warp calls `work(rank, head)` for each item that falls to its block. Every item is followed by one
  /// increment, so the counter ends at 0 again.
  template <class Work>
  __device__ __forceinline__ void take_items(const Work& work) const {
    for (int item = static_cast<int>(blockIdx.x); item < items_;) {
      const int line = item / section_;
      work(line % ranks_, line / ranks_ * section_ + item % section_);
      if (lane() == 0) item = static_cast<int>(gridDim.x + atomicInc(taken_, items_ - 1));
      item = uniform(item);
    }
  }

 private:
  int items_;
  int ranks_;
  int section_;
  unsigned* taken_;
};

/// The block's shared memory, with its barriers ready.
template <class Shared>
__device__ __forceinline__ Shared& set_up() {
  Shared& shared = *ptx::tile_shared<Shared>();
  if (threadIdx.x == 0) {
    shared.initialize();
    ptx::fence_bulk_copies();
  }
  __syncthreads();
  return shared;
}

/// Runs `produce` in one warp, whose warpgroup gives its registers to the two that run `consume`.
template <int ConsumerRegisters, class Produce, class Consume>
__device__ __forceinline__ void divide_work(const Produce& produce, const Consume& consume) {
  if (warpgroup() == consumer_threads / group_threads) {
    ptx::shrink_registers<504 - 2 * ConsumerRegisters>();  // each of the three starts with 168
    if (uniform(static_cast<int>(threadIdx.x)) == consumer_threads) produce();
  } else {
    ptx::grow_registers<ConsumerRegisters>();
    consume();
  }
}

}  // namespace treadle::cuda::flash
