// Attention for sequences with many rows.
#include "treadle/backends/cuda/attention/prompt_block.cuh"

namespace treadle::cuda {
namespace {

template <int KeyWidth, int ValueWidth, int Stack>
__global__ void __launch_bounds__(PromptPlan::warps* warp_size, Stack == 1 && KeyWidth <= 128 ? 3 : 2)
    prompt_attention(const __grid_constant__ AttentionProblem problem) {
  using Block = PromptBlock<KeyWidth, ValueWidth, Stack>;
  // Later rows see more keys, so they start first.
  const unsigned columns = problem.keys.heads * slices_of(problem.value_width, ValueWidth);
  const RowTile tile = find_tile(problem, (gridDim.x - 1 - blockIdx.x) / columns, Block::block_rows);
  if (tile.rows <= 0) return;
  const Block block(problem, tile, blockIdx.x % columns);
  const CachedHead cache = block.cached(block.seen());
  const KeyTile opening = block.start(cache, cache.stored.begin & -mma_side);
  block.load_queries(Block::block_rows);
  typename Block::Softmax softmax;
  block.template walk<false>(softmax, cache, opening);
  ptx::let_next_kernel_start();
  block.finish(softmax);
}

auto kernel_for(const PromptPlan& plan) {
  const bool tall = plan.rows > PromptPlan::warps * mma_side;
  switch (plan.widths.key) {
    case 64: return tall ? prompt_attention<64, 64, 2> : prompt_attention<64, 64, 1>;
    case 128: return tall ? prompt_attention<128, 128, 2> : prompt_attention<128, 128, 1>;
    case 256: return +prompt_attention<256, 256, 1>;
    default: return +prompt_attention<576, 256, 1>;
  }
}

}  // namespace

void launch_prompt_attention(const AttentionProblem& problem, const PromptPlan& plan, const Stream& stream) {
  // Without overlap: while the previous kernel drains, the longest blocks would crowd where there is room first.
  launch(kernel_for(plan),
         {.grid = dim3(plan.row_tiles * problem.keys.heads * slices_of(problem.value_width, plan.widths.value)),
          .block = PromptPlan::warps * warp_size,
          .shared_bytes = static_cast<size_t>(plan.shared_bytes())},
         stream, problem);
}

}  // namespace treadle::cuda
