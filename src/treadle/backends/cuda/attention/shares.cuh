// How a fixed grid shares out sequences whose lengths are data: each gets blocks in proportion to its keys.
#pragma once

#include "treadle/backends/cuda/attention/rows.cuh"

namespace treadle::cuda {

/// Of a sequence, about: what its last token sees, in tiles.
__device__ __forceinline__ unsigned key_tiles_of(const AttentionProblem& problem, int end_token) {
  const unsigned position = problem.positions[end_token - 1];
  return min(min(position, static_cast<unsigned>(problem.window)) / mma_side, problem.table_width * 2U) + 1;
}

/// What the share with this index takes. A whole warp calls it.
__device__ __forceinline__ TileShare find_share(const AttentionProblem& problem, const DecodePlan& plan, int index) {
  if (problem.sequences == 1) {  // no load before the first copy
    const int splits = plan.shares / plan.row_tiles;
    return {tile_of(problem, 0, 0, problem.tokens, index / splits, mma_side), index % splits, splits};
  }
  unsigned total = 0;
#pragma unroll 2
  for (int first = 0; first < problem.sequences; first += warp_size) {
    const LaneSequence own = LaneSequence::of(problem, first, mma_side);
    if (own.tiles > 0) total += own.tiles * key_tiles_of(problem, own.end);
  }
  // Rounding up adds less than one share to each tile of rows.
  const unsigned spare = plan.shares - plan.row_tiles + 1;
  const unsigned each = max(divide_up(warp_sum(total), spare), static_cast<unsigned>(plan.split_keys / mma_side));
  TileShare share = find_tile(problem, index, mma_side, [&](int end_token) {
    return static_cast<int>(divide_up(key_tiles_of(problem, end_token), each));
  });
  // Only bad starts, which are reported, ask for more than there are. A team without all its blocks must not count.
  if (index - share.split + share.splits > plan.shares) share.tile.rows = 0;
  return share;
}

}  // namespace treadle::cuda
