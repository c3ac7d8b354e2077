// What one block of one_token_mixture.cu does, as a list of steps. It is made while the kernel before still runs, and
// keeps the loops that follow it short.
#pragma once

#include "treadle/backends/cuda/architecture/one_token_mixture.h"
#include "treadle/backends/cuda/warp.cuh"

namespace treadle::cuda {

/// Up to eight neighbouring units of a tile, one for each warp that multiplies.
struct alignas(8) MixtureStep {
  uint16_t unit_bytes;
  uint8_t units;
  uint8_t slot;     // of the tile's sums
  uint8_t chunk;    // which of a warp's own
  uint8_t choices;  // how many must be known
  bool down;
  bool receives;  // its columns are not those of the step before
};

/// Those units of a step that belong to one expert.
struct alignas(16) MixtureCopy {
  const std::byte* address;  // in the first expert
  int expert_bytes;
  uint16_t bytes;  // 0 where an earlier warp's copy has the unit
  uint16_t choice;
};

/// Pairs of a gate's and an up tile, counted through all choices, are dealt to the blocks in turn, so the first choices
/// are finished first. The result's tiles follow, whose columns are counted through all choices too.
class BlockPlan {
 public:
  __host__ __device__ BlockPlan(const OneTokenMixture& mixture, int block)
      : mixture_(mixture),
        block_(block),
        pairs_(divide_up(mixture.pairs() - block, mixture.workers)),
        tiles_(divide_up(mixture.down.rows / tile_rows - block, mixture.workers)) {}

  __host__ __device__ int pairs() const { return pairs_; }
  __host__ __device__ int tiles() const { return tiles_; }
  /// The number of the block's pair or tile among all.
  __host__ __device__ int dealt(int index) const { return index * mixture_.workers + block_; }

  __host__ __device__ int pair_steps() const { return 2 * divide_up(mixture_.gated.columns, mixture_warps); }
  __host__ __device__ int gated_steps() const { return pairs_ * pair_steps(); }
  __host__ __device__ int steps() const {
    return gated_steps() + tiles_ * divide_up(mixture_.down_columns(), mixture_warps);
  }

  __device__ __forceinline__ void describe(unsigned index, unsigned warp, MixtureStep& step, MixtureCopy& copy) const {
    const bool down = static_cast<int>(index) >= gated_steps();
    const GroupedProduct& product = down ? mixture_.down : mixture_.gated;
    const unsigned inner_count = down ? tiles_ : pair_steps() / 2;
    const unsigned outer = (down ? index - gated_steps() : index) / inner_count;
    const unsigned inner = (down ? index - gated_steps() : index) - outer * inner_count;
    const unsigned first = (down ? outer : inner) * mixture_warps;
    const unsigned units = min((down ? mixture_.down_columns() : product.columns) - first, unsigned{mixture_warps});

    // What runs through all choices is a down unit's column, and a gated unit's tile.
    const unsigned running = down ? first + min(warp, units - 1) : dealt(outer / 2);
    const unsigned each = down ? product.columns : product.rows / tile_rows;
    const unsigned choice = running / each;
    const unsigned tile = down ? dealt(inner) : running - choice * each;
    const unsigned column = down ? running - choice * each : first + warp;
    const unsigned copied =
        warp < units && (warp == 0 || column == 0) ? min(units - warp, product.columns - column) : 0;
    const std::byte* stack = !down && outer % 2 == 1 ? product.up_units : product.units;
    copy = {stack + (tile * product.columns + column) * product.unit_bytes, static_cast<int>(product.tile_offset(1, 0)),
            static_cast<uint16_t>(copied * product.unit_bytes), static_cast<uint16_t>(choice)};
    if (warp + 1 < mixture_warps) return;
    step = {.unit_bytes = static_cast<uint16_t>(product.unit_bytes),
            .units = static_cast<uint8_t>(units),
            .slot = static_cast<uint8_t>(down ? 2 * pairs_ + inner : outer),
            .chunk = static_cast<uint8_t>(down ? 0 : inner),
            .choices = static_cast<uint8_t>(choice + 1),
            .down = down,
            .receives = down && inner == 0};
  }

 private:
  const OneTokenMixture& mixture_;
  int block_;
  int pairs_;
  int tiles_;
};

}  // namespace treadle::cuda
