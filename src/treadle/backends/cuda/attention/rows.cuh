// Which rows a block has, and which keys they see. Bad indices are reported, and replaced by ones that are in bounds.
#pragma once

#include "treadle/backends/cuda/attention/problem.h"
#include "treadle/backends/cuda/launch.cuh"
#include "treadle/backends/cuda/ptx.cuh"
#include "treadle/backends/cuda/warp.cuh"

namespace treadle::cuda {

/// Below any score, but finite, so that differences from it are too.
inline constexpr float lowest_score = -1e30f;

struct RowTile {
  int sequence;
  int first_token, end_token;  // of the sequence
  int first_row;
  int rows;  // 0 where the batch has no such tile
};

__device__ __forceinline__ RowTile tile_of(const AttentionProblem& problem, int sequence, int begin, int end, int tile,
                                           int tile_rows) {
  return {sequence, begin, end, tile * tile_rows, min((end - begin) * problem.group - tile * tile_rows, tile_rows)};
}

/// The tokens of the sequence `first` + lane.
struct LaneSequence {
  int begin, end;
  int tiles;  // 0 where there is no such sequence, or it is another kernel's

  __device__ __forceinline__ static LaneSequence of(const AttentionProblem& problem, int first, int tile_rows) {
    const int sequence = first + threadIdx.x % warp_size;
    const int begin = problem.starts[min(sequence, problem.sequences)];
    const int end = problem.starts[min(sequence + 1, problem.sequences)];
    const bool valid = begin >= 0 && begin <= end && end <= problem.tokens;
    if (!valid) report(problem.bad_start, begin, problem.tokens);
    const bool taken = valid && end - begin >= problem.fewest_tokens && end - begin <= problem.most_tokens;
    return {begin, end, taken ? divide_up((end - begin) * problem.group, tile_rows) : 0};
  }
};

/// One of the parts into which a tile's keys are split.
struct TileShare {
  RowTile tile;
  int split, splits;
};

/// The share with this index, counted through the batch, where each tile of a sequence has splits_of(its end token). A
/// whole warp calls it.
template <class Splits>
__device__ __forceinline__ TileShare find_tile(const AttentionProblem& problem, int index, int tile_rows,
                                               const Splits& splits_of) {
  const int lane = threadIdx.x % warp_size;
  for (int first = 0; first < problem.sequences; first += warp_size) {
    const LaneSequence own = LaneSequence::of(problem, first, tile_rows);
    const int own_splits = own.tiles > 0 ? splits_of(own.end) : 1;
    int through = own.tiles * own_splits;
    for (int step = 1; step < warp_size; step *= 2) {
      const int below = __shfl_up_sync(all_lanes, through, step);
      if (lane >= step) through += below;
    }
    if (const unsigned past = __ballot_sync(all_lanes, index < through); past != 0) {
      const int owner = __ffs(past) - 1;
      const auto owners = [&](int value) { return __shfl_sync(all_lanes, value, owner); };
      const int splits = owners(own_splits);
      index -= owners(through - own.tiles * own_splits);
      return {tile_of(problem, first + owner, owners(own.begin), owners(own.end), index / splits, tile_rows),
              index % splits, splits};
    }
    index -= __shfl_sync(all_lanes, through, warp_size - 1);
  }
  return {};
}

/// The same without splits.
__device__ inline RowTile find_tile(const AttentionProblem& problem, int index, int tile_rows) {
  if (problem.sequences == 1) return tile_of(problem, 0, 0, problem.tokens, index, tile_rows);
  return find_tile(problem, index, tile_rows, [](int) { return 1; }).tile;
}

/// The index of this thread's warp, in a form that the compiler knows to be the same in every lane.
__device__ __forceinline__ int warp_index() { return __shfl_sync(all_lanes, threadIdx.x / warp_size, 0); }

__device__ inline int position_of(const AttentionProblem& problem, int token) {
  const int position = problem.positions[token];
  if (static_cast<unsigned>(position) / page_rows < static_cast<unsigned>(problem.table_width)) return position;
  report(problem.bad_position, position, problem.table_width);
  return 0;
}

/// Not yet checked, so that nothing waits for the load.
__device__ inline int page_of(const AttentionProblem& problem, int sequence, unsigned key) {
  return problem.pages[int64_t{sequence} * problem.table_width + key / page_rows];
}

__device__ inline int slot_of(const AttentionProblem& problem, int page, unsigned key) {
  const bool valid = static_cast<unsigned>(page) < static_cast<unsigned>(problem.keys.pages);
  if (!valid) report(problem.bad_page, page, problem.keys.pages);
  return (valid ? page : 0) * page_rows + key % page_rows;
}

/// Rows past the tile's last repeat it.
__device__ inline Row describe_row(const AttentionProblem& problem, const RowTile& tile, int kv_head, int row) {
  const unsigned place = tile.first_row + min(row, tile.rows - 1);
  const int token = tile.first_token + place / problem.group;
  const int position = position_of(problem, token);
  const int last = problem.causal ? position : position_of(problem, tile.end_token - 1);
  return {.first_key = max(position - problem.window + 1, 0),
          .last_key = min(max(last, position), position + problem.window - 1),
          .position = position,
          .index = (token * problem.keys.heads + kv_head) * problem.group + static_cast<int>(place % problem.group)};
}

__device__ inline int head_of(const AttentionProblem& problem, const Row& row) {
  return row.index % (problem.keys.heads * problem.group);
}

struct KeyRange {
  int begin, end;

  __device__ bool holds(int key) const { return key >= begin && key < end; }
};

struct Sight {
  KeyRange some;  // what any row sees
  KeyRange all;   // what every row sees
};

/// Of the rows that a warp's lanes hold.
__device__ inline Sight sight_of(const Row& row) {
  return {{__reduce_min_sync(all_lanes, row.first_key), __reduce_max_sync(all_lanes, row.last_key) + 1},
          {__reduce_max_sync(all_lanes, row.first_key), __reduce_min_sync(all_lanes, row.last_key) + 1}};
}

/// The soft cap of a scaled score.
__device__ inline float capped(float score, float cap) {
  return cap - __fdividef(2 * cap, ptx::exp2(score * __fdividef(2 * log2_e, cap)) + 1);
}

__device__ inline float slope_of(const AttentionProblem& problem, const Row& row) {
  return problem.slopes != nullptr ? problem.slopes[head_of(problem, row)] * log2_e : 0;
}

/// What turns a row's weighted sum into its result, where the weights are exp2(score - top) and add up to `total`.
__device__ inline float normalizer(const AttentionProblem& problem, const Row& row, float top, float total) {
  if (problem.sinks != nullptr) total += ptx::exp2(problem.sinks[head_of(problem, row)] * log2_e - top);
  return __fdividef(1, total);
}

}  // namespace treadle::cuda
