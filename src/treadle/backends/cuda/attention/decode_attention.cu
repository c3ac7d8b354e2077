// Attention for sequences with few rows, which is bound by memory when they are long and by latency when they are
// short.
//
// Each warp streams its own tiles of 16 keys, and refills a buffer as soon as it has multiplied it. Its first tile does
// not depend on the previous kernel, so it arrives while that still runs. The grid is fixed: lengths are data, and
// blocks that a short sequence does not need leave at once.
#include "treadle/backends/cuda/attention/exact_attention.cuh"
#include "treadle/backends/cuda/attention/new_tokens.cuh"
#include "treadle/backends/cuda/attention/partials.cuh"
#include "treadle/backends/cuda/attention/running_softmax.cuh"

namespace treadle::cuda {
namespace {

// Merging blocks takes about as long as this many more tiles for each warp.
constexpr int unsplit_tiles = 3;

/// A block's share of the work: a tile of rows, a KV head, a slice of the values and a range of keys.
struct Share {
  RowTile tile;
  int kv_head;
  int begin, end;  // columns of the values
  KeyRange keys;
  KeyRange clear;  // what every row sees
  int splits;      // the blocks that have these rows
};

/// Returns whether the block has any keys.
__device__ __forceinline__ bool take_keys(Share& share, const Row* rows, const DecodePlan& plan) {
  const Sight sight = sight_of(rows, mma_side);
  const int first = sight.some.begin / mma_side;
  const int tiles = divide_up(sight.some.end, mma_side) - first;
  share.keys = sight.some;
  share.clear = sight.all;
  share.splits = 1;
  if (tiles > unsplit_tiles * plan.warps) {
    share.splits = min(plan.splits, divide_up(tiles * mma_side, plan.split_keys));
    const auto edge = [&](int split) { return (first + tiles * split / share.splits) * mma_side; };
    share.keys = {max(edge(blockIdx.z), sight.some.begin), min(edge(blockIdx.z + 1), sight.some.end)};
  }
  return static_cast<int>(blockIdx.z) < share.splits;
}

/// Merges the warps' parts, and then those of the other blocks if this is the last. Returns whether it wrote a result
/// that is not finite.
template <int ValueWidth>
__device__ __forceinline__ bool merge_parts(const AttentionProblem& problem, const DecodePlan& plan, const Share& share,
                                            const Row* rows, const float* parts, int stride, int count) {
  constexpr int pieces = ValueWidth / 4;
  if (share.splits > 1) {
    const int team = blockIdx.x * gridDim.y + blockIdx.y;
    float* team_parts = plan.partials + int64_t{team} * plan.splits * plan.partial_floats();
    for (int piece = threadIdx.x; piece < share.tile.rows * pieces; piece += blockDim.x) {
      Partial<ValueWidth>::merge(parts, stride, count, piece / pieces, piece % pieces * 4)
          .store(team_parts + blockIdx.z * plan.partial_floats(), piece / pieces, piece % pieces * 4);
    }
    if (!arrives_last(plan.arrivals + team, share.splits)) return false;
    parts = team_parts;
    stride = plan.partial_floats();
    count = share.splits;
  }
  bool finite = true;
  for (int piece = threadIdx.x; piece < share.tile.rows * pieces; piece += blockDim.x) {
    const Row& row = rows[piece / pieces];
    const int column = piece % pieces * 4;
    if (share.begin + column >= share.end) continue;
    const auto [x, top, total] = Partial<ValueWidth>::merge(parts, stride, count, piece / pieces, column);
    const float factor = normalizer(problem, row, top, total);
    float* result = problem.result + int64_t{row.index} * problem.value_width + share.begin + column;
    *reinterpret_cast<float4*>(result) = {x.x * factor, x.y * factor, x.z * factor, x.w * factor};
    finite = finite && (x.x + x.y + x.z + x.w) * 0 == 0;
  }
  return __syncthreads_or(!finite) != 0;
}

template <int KeyWidth, int ValueWidth>
__global__ void __launch_bounds__(DecodePlan::most_warps(ValueWidth) * warp_size, 2)
    decode_attention(const __grid_constant__ AttentionProblem problem, const __grid_constant__ NewTokens fresh,
                     const __grid_constant__ DecodePlan plan) {
  constexpr int warp_halves = mma_side * (KeyWidth + 8 + ValueWidth + 8);
  constexpr int together = KeyWidth <= 128 ? 4 : 1;
  const int warp = threadIdx.x / warp_size;
  Row* rows = ptx::dynamic_shared<Row>();
  auto* queries = reinterpret_cast<half*>(rows + mma_side);
  half* buffers = queries + mma_side * (KeyWidth + 8);
  half* keys = buffers + warp * warp_halves;
  half* values = keys + mma_side * (KeyWidth + 8);
  half* new_rows = buffers + plan.warps * warp_halves;

  ptx::let_next_kernel_start();
  if (!fresh.settled) ptx::wait_for_previous_kernel();
  const int slices = divide_up(problem.value_width, ValueWidth);
  Share share = {.tile = find_tile(problem, blockIdx.x, mma_side), .kv_head = static_cast<int>(blockIdx.y) / slices};
  if (share.tile.rows <= 0) return;
  share.begin = blockIdx.y % slices * ValueWidth;
  share.end = min(share.begin + ValueWidth, problem.value_width);
  const bool writes = KeyWidth <= DecodePlan::widest_new_key && fresh.key.data != nullptr;
  const int first_new = writes ? position_of(problem, share.tile.first_token) : no_window;
  if (threadIdx.x < mma_side) rows[threadIdx.x] = describe_row(problem, share.tile, share.kv_head, threadIdx.x);
  __syncthreads();
  if (!take_keys(share, rows, plan)) return;

  const KeyRange stored = {share.keys.begin, min(share.keys.end, first_new)};
  const auto tile_at = [&](int first) { return KeyTile::at(problem, share.tile.sequence, first, stored); };
  const auto copy_keys = [&](const KeyTile& from) {
    copy_tile<KeyWidth, together>(keys, problem.keys, share.kv_head, from, 0, problem.keys.width);
  };
  const auto copy_values = [&](const KeyTile& from) {
    copy_tile<ValueWidth, together>(values, problem.values, share.kv_head, from, share.begin, share.end);
  };
  const int step = plan.warps * mma_side;
  const int block_first = share.keys.begin / mma_side * mma_side;
  int first = block_first + warp * mma_side;
  const KeyTile opening = tile_at(first);
  KeyTile next = tile_at(first + step);
  if (first < share.keys.end) {
    copy_keys(opening);
    copy_values(opening);
  }
#pragma unroll 1
  for (int ahead = first + step; ahead < min(first + unsplit_tiles * step, stored.end); ahead += step) {
    const KeyTile later = tile_at(ahead);
    prefetch_tile(problem.keys, share.kv_head, later);
    prefetch_tile(problem.values, share.kv_head, later);
  }

  // Spare rows take part in the warp's votes, so what they hold must not vary.
  for (int i = share.tile.rows * (KeyWidth + 8) + 8 * threadIdx.x; i < mma_side * (KeyWidth + 8); i += 8 * blockDim.x) {
    *reinterpret_cast<uint4*>(queries + i) = {};
  }
  const int end_new = first_new + share.tile.end_token - share.tile.first_token;
  const NewTokenStage<KeyWidth> stage = {
      problem,    fresh,
      share.tile, share.kv_head,
      first_new,  {max(first_new, share.keys.begin), min(end_new, share.keys.end)},
      new_rows,   reinterpret_cast<float2*>(new_rows + problem.tokens * 2 * (KeyWidth + 8))};
  if (writes) {
    stage.prepare();
    __syncthreads();
    ptx::wait_for_previous_kernel();
    stage.run(queries, rows);
  } else {
    stage_queries<KeyWidth>(queries, problem, rows, share.tile.rows);
  }
  __syncthreads();

  RunningSoftmax<KeyWidth, ValueWidth, 1, mma_side> softmax;
  for (; first < share.keys.end; first += step) {
    const KeyTile following = next;
    const bool more = following.first < share.keys.end;
    next = tile_at(first + 2 * step);
    ptx::wait_copies<1>();
    __syncwarp();
    softmax.score(queries + lanes_row() * (KeyWidth + 8),
                  stage.row_or(first + lanes_key(), 0, keys + lanes_key() * (KeyWidth + 8)));
    __syncwarp();
    more ? copy_keys(following) : ptx::commit_copies();
    softmax.adjust(problem, rows, share.clear, first);
    ptx::wait_copies<1>();
    __syncwarp();
    softmax.mix(stage.row_or(first + lanes_row(), 1, values + lanes_row() * (ValueWidth + 8)));
    __syncwarp();
    if (more) copy_values(following);
  }
  Partial<ValueWidth>::store_warp(reinterpret_cast<float*>(keys), softmax, share.tile.rows);
  __syncthreads();

  if (!merge_parts<ValueWidth>(problem, plan, share, rows, reinterpret_cast<float*>(buffers), warp_halves / 2,
                               plan.warps))
    return;
  for (int row = warp; row < share.tile.rows; row += plan.warps) {
    attend_exactly(problem, share.tile.sequence, rows[row], queries + row * (KeyWidth + 8), 1, share.begin, share.end);
  }
}

auto kernel_for(const TileWidths& widths) {
  switch (widths.key) {
    case 64: return +decode_attention<64, 64>;
    case 128: return +decode_attention<128, 128>;
    case 256: return +decode_attention<256, 256>;
    default: return +decode_attention<576, 256>;
  }
}

}  // namespace

void launch_decode_attention(const AttentionProblem& problem, const NewTokens& fresh, const DecodePlan& plan,
                             const Stream& stream) {
  const int new_tokens = fresh.key.data != nullptr ? problem.tokens : 0;
  launch(kernel_for(plan.widths),
         {.grid =
              dim3(plan.row_tiles, problem.keys.heads * divide_up(problem.value_width, plan.widths.value), plan.splits),
          .block = dim3(plan.warps * warp_size),
          .shared_bytes = static_cast<size_t>(plan.shared_bytes(new_tokens, fresh.rotation.pairs)),
          .overlap = true},
         stream, problem, fresh, plan);
}

}  // namespace treadle::cuda
