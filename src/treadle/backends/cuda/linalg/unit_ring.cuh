#pragma once

#include "treadle/backends/cuda/linalg/unit.cuh"
#include "treadle/backends/cuda/ptx.cuh"
#include "treadle/backends/cuda/warp.cuh"

namespace treadle::cuda {

/// A warp copies a unit to shared memory; `commit_copies` follows.
__device__ __forceinline__ void copy_unit(std::byte* to, const std::byte* from, int bytes) {
#pragma unroll
  for (int plane = 0; plane < 9; ++plane) {  // Q8_0 has the most
    const int at = plane * plane_bytes + threadIdx.x % warp_size * 16;
    if (at < bytes) ptx::copy_async(to + at, from + at);
  }
}

struct alignas(128) RingSlots {
  /// Three units of Q6_K. With eight warps, two blocks then share a multiprocessor, and one fits the smallest card.
  std::byte bytes[10'112];
};
using RingBarriers = uint64_t[4];

/// One warp's queue of units on their way to shared memory. Warps never wait for each other. `bulk` needs Hopper.
template <bool bulk>
class UnitRing {
 public:
  /// Follow it with `stages()` requests.
  __device__ __forceinline__ UnitRing(RingSlots& slots, RingBarriers& barriers, int unit_bytes)
      : slots_(slots.bytes), barriers_(barriers), bytes_(unit_bytes) {
    constexpr int room = sizeof slots;
    stages_ = unit_bytes * 4 <= room ? 4 : unit_bytes * 3 <= room ? 3 : 2;
    if constexpr (bulk) {
      if (threadIdx.x % warp_size < 4) ptx::barrier_init(barriers + threadIdx.x % warp_size);
      ptx::fence_bulk_copies();
    }
  }

  __device__ __forceinline__ int stages() const { return stages_; }

  /// Waits for the oldest unit.
  __device__ __forceinline__ const std::byte* front() const {
    if constexpr (bulk) {
      ptx::barrier_wait(barriers_ + stage_, lap_ ^ 1);
    } else {
      if (stages_ == 4) ptx::wait_copies<3>();
      if (stages_ == 3) ptx::wait_copies<2>();
      if (stages_ == 2) ptx::wait_copies<1>();
      __syncwarp();
    }
    return slots_ + stage_ * bytes_;
  }

  /// While the ring first fills, waits for the unit of a stage.
  __device__ __forceinline__ void await_opening(int stage) const { ptx::barrier_wait(barriers_ + stage, 0); }

  /// Replaces the oldest unit, if there is one, with that at `from`, or with none for null.
  __device__ __forceinline__ void request(const std::byte* from) { request(from, from != nullptr); }
  __device__ __forceinline__ void request(const std::byte* from, bool exists) {
    __syncwarp();
    std::byte* slot = slots_ + stage_ * bytes_;
    if constexpr (!bulk) {
      if (exists) copy_unit(slot, from, bytes_);
      ptx::commit_copies();
    } else if (exists && threadIdx.x % warp_size == 0) {
      ptx::barrier_expect(barriers_ + stage_, bytes_);
      ptx::bulk_copy(slot, from, bytes_, barriers_ + stage_);
    }
    if (++stage_ == stages_) {
      stage_ = 0;
      lap_ ^= 1;
    }
  }

 private:
  std::byte* slots_;
  uint64_t* barriers_;
  int bytes_;
  int stages_;
  int stage_ = 0;
  int lap_ = 0;  // the parity of requests
};

}  // namespace treadle::cuda
