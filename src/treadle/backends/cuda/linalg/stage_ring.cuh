// A ring of stages in shared memory, which some threads fill by bulk copies and other warps read. Hopper only.
#pragma once

#include <cstddef>

#include "treadle/backends/cuda/hopper_ptx.cuh"
#include "treadle/backends/cuda/warp.cuh"

namespace treadle::cuda {

inline constexpr int most_stages = 16;

struct StageBarriers {
  uint64_t filled[most_stages];
  uint64_t emptied[most_stages];
};

/// One side's place in a ring: its writer's, or a reader's.
class StageRing {
 public:
  __device__ __forceinline__ StageRing(std::byte* memory, int stage_bytes, int stages, StageBarriers& barriers)
      : memory_(memory), barriers_(barriers), stage_bytes_(stage_bytes), stages_(stages) {}

  __device__ __forceinline__ void initialize(int stage, int writers, int readers) const {
    ptx::barrier_init(barriers_.filled + stage, writers);
    ptx::barrier_init(barriers_.emptied + stage, readers);
  }

  /// Waits for room, and starts a copy to `offset` in it.
  __device__ __forceinline__ void fill(int offset, const std::byte* from, int bytes, bool read_once) {
    ptx::barrier_wait(barriers_.emptied + stage_, lap_ ^ 1);
    std::byte* to = memory_ + stage_ * stage_bytes_ + offset;
    ptx::barrier_expect(barriers_.filled + stage_, bytes);
    if (read_once) {
      ptx::bulk_copy(to, from, bytes, barriers_.filled + stage_);
    } else {
      ptx::bulk_copy_kept(to, from, bytes, barriers_.filled + stage_);
    }
    advance();
  }

  /// By a writer. Waits until the copy that it started `count` calls of `fill` ago has ended; at most `stages` ago.
  __device__ __forceinline__ void wait_for_copy(int count) const {
    const bool wraps = stage_ < count;
    ptx::barrier_wait(barriers_.filled + stage_ - count + (wraps ? stages_ : 0), wraps ? lap_ ^ 1 : lap_);
  }

  /// Waits for the next stage.
  __device__ __forceinline__ const std::byte* take() {
    ptx::barrier_wait(barriers_.filled + stage_, lap_);
    const std::byte* taken = memory_ + stage_ * stage_bytes_;
    advance();
    return taken;
  }

  /// By a whole warp, as one reader, for the oldest stage that it has taken.
  __device__ __forceinline__ void release() {
    __syncwarp();
    release_if(threadIdx.x % warp_size == 0);
  }
  /// By each lane, as a reader of its own. For stages that lanes load from: racecheck does not let one speak for all.
  __device__ __forceinline__ void release_by_lane() { release_if(true); }

 private:
  __device__ __forceinline__ void release_if(bool arrives) {
    if (arrives) ptx::barrier_arrive(barriers_.emptied + oldest_);
    if (++oldest_ == stages_) oldest_ = 0;
  }

  __device__ __forceinline__ void advance() {
    if (++stage_ < stages_) return;
    stage_ = 0;
    lap_ ^= 1;
  }

  std::byte* memory_;
  StageBarriers& barriers_;
  int stage_bytes_;
  int stages_;
  int stage_ = 0;
  int lap_ = 0;
  int oldest_ = 0;
};

}  // namespace treadle::cuda
