// The weights of one_token_mixture.cu on their way to shared memory.
#pragma once

#include "treadle/backends/cuda/architecture/one_token_mixture.h"
#include "treadle/backends/cuda/ptx.cuh"
#include "treadle/backends/cuda/warp.cuh"

namespace treadle::cuda {

inline constexpr int column_batch = 3;                 // columns of activations that a warp takes together
inline constexpr int most_warp_units = 2 * warp_size;  // of a warp
inline constexpr int queue_bytes = 10'112;             // of a warp, so that a block finds room beside a product's

struct QueueMemory {
  alignas(128) std::byte rings[mixture_warps][queue_bytes];
  uint64_t barriers[mixture_warps][most_warp_units];
};

/// A block's equal part of a list.
struct Share {
  __device__ __forceinline__ Share(int total, int workers)
      : first(total * blockIdx.x / workers), count(static_cast<int>(total * (blockIdx.x + 1) / workers) - first) {}

  int first;
  int count;
};

/// A warp's queue of units. It takes every eighth column of the block's gate and up tiles, which alternate. Then, in
/// batches, it takes every eighth column of the down tiles, whose columns are counted through all choices.
class UnitQueue {
 public:
  __device__ __forceinline__ UnitQueue(const OneTokenMixture& mixture, QueueMemory& memory, const Share& pairs,
                                       const Share& tiles)
      : mixture_(mixture),
        ring_(memory.rings[threadIdx.x / warp_size]),
        barriers_(memory.barriers[threadIdx.x / warp_size]) {
    for (int half = 0; half < 2; ++half) {
      const int index = half * warp_size + threadIdx.x % warp_size;
      ptx::barrier_init(barriers_ + index);
      units_[half] = find(index, pairs, tiles);
    }
  }

  /// Lane j has the expert of choice j.
  __device__ __forceinline__ void start(int expert) {
    for (Planned& unit : units_)
      unit.address += static_cast<int64_t>(__shfl_sync(all_lanes, expert, unit.choice)) * unit.expert_bytes;
    request(0, mixture_.stages);
  }

  /// Waits for the unit that is `ahead` of the oldest.
  __device__ __forceinline__ const std::byte* peek(int ahead) const {
    ptx::barrier_wait(barriers_ + done_ + ahead, 0);
    return ring_ + wrapped(stage_ + ahead) * mixture_.stage_bytes;
  }

  __device__ __forceinline__ void pop(int count) {
    __syncwarp();
    request(done_ + mixture_.stages, count);
    done_ += count;
    stage_ = wrapped(stage_ + count);
  }

 private:
  /// Lane `index % 32` requests it.
  struct Planned {
    const std::byte* address;  // in the first expert, until the routes exist
    int bytes;                 // 0 for none
    int expert_bytes;
    int choice;
  };

  __device__ int wrapped(int stage) const { return stage < mixture_.stages ? stage : stage - mixture_.stages; }

  __device__ __forceinline__ Planned find(unsigned index, const Share& pairs, const Share& tiles) const {
    const int warp = threadIdx.x / warp_size;
    const unsigned slots = 2 * pairs.count;
    const unsigned gated_units = divide_up(mixture_.gated.columns - warp, mixture_warps) * slots;
    const auto unit_of = [](const GroupedProduct& product, const std::byte* units, int choice, int tile, int column) {
      return Planned{units + (tile * product.columns + column) * product.unit_bytes, product.unit_bytes,
                     static_cast<int>(product.tile_offset(1, 0)), choice};
    };
    if (index < gated_units) {
      const GroupedProduct& gated = mixture_.gated;
      const unsigned pair = pairs.first + index % slots / 2;
      const unsigned each = gated.rows / tile_rows;
      return unit_of(gated, index % 2 == 0 ? gated.units : gated.up_units, pair / each, pair % each,
                     warp + index / slots * mixture_warps);
    }
    if (tiles.count == 0) return {};
    const GroupedProduct& down = mixture_.down;
    const unsigned group = (index - gated_units) / column_batch;
    const unsigned column =
        warp + (group / tiles.count * column_batch + (index - gated_units) % column_batch) * mixture_warps;
    const int choice = column / down.columns;
    if (choice >= mixture_.routes.chosen) return {};
    return unit_of(down, down.units, choice, tiles.first + group % tiles.count, column % down.columns);
  }

  /// Into the stages from the oldest on.
  __device__ __forceinline__ void request(int first, int count) const {
    const int ahead = (threadIdx.x - first) % warp_size;
    const int index = first + ahead;
    const Planned& unit = index < warp_size ? Planned(units_[0]) : Planned(units_[1]);
    if (ahead >= count || index >= most_warp_units || unit.bytes == 0) return;
    ptx::barrier_expect(barriers_ + index, unit.bytes);
    ptx::bulk_copy(ring_ + wrapped(stage_ + ahead) * mixture_.stage_bytes, unit.address, unit.bytes, barriers_ + index);
  }

  const OneTokenMixture& mixture_;
  std::byte* ring_;
  uint64_t* barriers_;
  Planned units_[2];
  int done_ = 0;
  int stage_ = 0;  // of the oldest unit
};

}  // namespace treadle::cuda
