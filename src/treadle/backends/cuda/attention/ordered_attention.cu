// Attention for `Properties::deterministic`: a row's result depends only on its query, its position and what it sees.
//
// Keys are cut into spans at fixed positions. A row meets a span 64 keys at a time, starting afresh, and its spans are
// merged in order. Keys that it does not see add exact zeros. So it does not matter which rows share its block, nor
// whether one block takes all its spans or, where blocks are too few for the device, several share them.
#include "treadle/backends/cuda/attention/partials.cuh"
#include "treadle/backends/cuda/attention/prompt_block.cuh"

namespace treadle::cuda {
namespace {

/// A span of the first warp's rows, as Partial::store_warp left it.
template <int ValueWidth>
struct StoredSpan {
  const float* part;
  int rows;

  __device__ __forceinline__ const float* row(int r) const {
    return part +
           min(8 * r + static_cast<int>(threadIdx.x % warp_size / 4), rows - 1) * Partial<ValueWidth>::row_floats;
  }
  __device__ __forceinline__ float top(int r) const { return row(r)[ValueWidth]; }
  __device__ __forceinline__ float total(int r) const { return row(r)[ValueWidth + 1]; }
  __device__ __forceinline__ float2 mixed(int r, int column) const {
    return reinterpret_cast<const float2*>(row(r) + column)[threadIdx.x % 4];
  }
};

/// The spans so far, held as a RunningSoftmax holds its sums.
template <int ValueWidth>
class MergedSpans {
 public:
  template <class Span>
  __device__ __forceinline__ void add(const Span& span) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const float top = fmaxf(top_[r], span.top(r));
      const float fade = ptx::exp2(top_[r] - top);
      const float share = ptx::exp2(span.top(r) - top);
      // Spelled out, or the compiler might contract each use of it in another way.
      const auto merge = [&](float before, float added) { return fmaf(added, share, __fmul_rn(before, fade)); };
      top_[r] = top;
      total_[r] = merge(total_[r], span.total(r));
#pragma unroll
      for (int i = 0; i < ValueWidth / 8; ++i) {
        const float2 added = span.mixed(r, 8 * i);
        mixed_[r][i] = {merge(mixed_[r][i].x, added.x), merge(mixed_[r][i].y, added.y)};
      }
    }
  }

  __device__ __forceinline__ float top(int r) const { return top_[r]; }
  __device__ __forceinline__ float total(int r) const { return total_[r]; }
  __device__ __forceinline__ float2 mixed(int r, int column) const { return mixed_[r][column / 8]; }

 private:
  float top_[2] = {lowest_score, lowest_score};
  float total_[2] = {};
  float2 mixed_[2][ValueWidth / 8] = {};
};

template <int KeyWidth, int ValueWidth>
__global__ void __launch_bounds__(PromptPlan::warps* warp_size, 2)
    ordered_attention(const __grid_constant__ AttentionProblem problem, const __grid_constant__ OrderedPlan plan) {
  using Block = PromptBlock<KeyWidth, ValueWidth, 1>;
  constexpr int part_floats = mma_side * Partial<ValueWidth>::row_floats;
  // Later rows see more keys, so they start first.
  const unsigned columns = problem.keys.heads * slices_of(problem.value_width, ValueWidth);
  const RowTile tile = find_tile(problem, (gridDim.x - 1 - blockIdx.x) / columns, plan.tile_rows());
  if (tile.rows <= 0) return;
  const Block block(problem, tile, blockIdx.x % columns);
  const KeyRange seen = block.seen();
  const int first_span = OrderedPlan::span_of(seen.begin);
  const int end_span = OrderedPlan::span_of(seen.end - 1) + 1;
  const int splits = min(plan.splits, end_span - first_span);
  if (static_cast<int>(blockIdx.y) >= splits) return;
  const bool has_rows = warp_index() * mma_side < tile.rows;
  const auto part_of = [&](int span) {
    return plan.partials + (int64_t{blockIdx.x} * plan.spans + span) * part_floats;
  };

  MergedSpans<ValueWidth> merged;
  bool has_queries = false;
  for (int span = first_span + blockIdx.y; span < end_span; span += splits) {
    const CachedHead cache = block.cached({max(OrderedPlan::start_of(span), seen.begin),
                                           span + 1 < end_span ? OrderedPlan::start_of(span + 1) : seen.end});
    const KeyTile opening = block.start(cache, cache.stored.begin & -PromptPlan::keys);
    if (!has_queries) block.load_queries(divide_up(tile.rows, mma_side) * mma_side);
    has_queries = true;
    typename Block::Softmax softmax;
    block.template walk<true>(softmax, cache, opening);
    if (!has_rows) continue;
    splits > 1 ? Partial<ValueWidth>::store_warp(part_of(span), softmax, tile.rows) : merged.add(softmax);
  }
  ptx::let_next_kernel_start();
  if (splits > 1 && !arrives_last(plan.arrivals + blockIdx.x, splits)) return;
  if (!has_rows) return;
  for (int span = first_span; splits > 1 && span < end_span; ++span) {
    merged.add(StoredSpan<ValueWidth>{part_of(span), tile.rows});
  }
  block.finish(merged);
}

auto kernel_for(const TileWidths& widths) {
  switch (widths.key) {
    case 64: return +ordered_attention<64, 64>;
    case 128: return +ordered_attention<128, 128>;
    case 256: return +ordered_attention<256, 256>;
    default: return +ordered_attention<576, 256>;
  }
}

}  // namespace

void launch_ordered_attention(const AttentionProblem& problem, const OrderedPlan& plan, const Stream& stream) {
  launch(kernel_for(plan.widths),
         {.grid = dim3(plan.teams, plan.splits),
          .block = PromptPlan::warps * warp_size,
          .shared_bytes = static_cast<size_t>(plan.shared_bytes())},
         stream, problem, plan);
}

}  // namespace treadle::cuda
