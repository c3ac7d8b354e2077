// Attention for sequences with many rows. Keys and values have one buffer each, which is refilled while the other is
// multiplied.
#include "treadle/backends/cuda/attention/exact_attention.cuh"
#include "treadle/backends/cuda/attention/running_softmax.cuh"

namespace treadle::cuda {
namespace {

/// Writes columns [begin, end) of the first `count` of a warp's rows. Returns whether all are finite.
template <int ValueWidth, class Softmax>
__device__ __forceinline__ bool write_results(const AttentionProblem& problem, const Softmax& softmax, const Row* rows,
                                              int count, int begin, int end) {
  float zero_if_finite = 0;
#pragma unroll
  for (int r = 0; r < Softmax::lane_rows; ++r) {
    const int row = 8 * r + threadIdx.x % warp_size / 4;
    const float factor = normalizer(problem, rows[row], softmax.top(r), softmax.total(r));
    float* result = problem.result + int64_t{rows[row].index} * problem.value_width + begin + threadIdx.x % 4 * 2;
#pragma unroll
    for (int column = 0; column < ValueWidth; column += 8) {
      const float2 mixed = softmax.mixed(r, column);
      zero_if_finite += (mixed.x + mixed.y) * 0;
      if (row < count && begin + column < end) {
        *reinterpret_cast<float2*>(result + column) = {mixed.x * factor, mixed.y * factor};
      }
    }
  }
  return __all_sync(all_lanes, zero_if_finite == 0) != 0;
}

template <int KeyWidth, int ValueWidth, int Stack>
__global__ void __launch_bounds__(PromptPlan::warps* warp_size, Stack == 1 && KeyWidth <= 128 ? 3 : 2)
    prompt_attention(const __grid_constant__ AttentionProblem problem) {
  constexpr int warp_rows = Stack * mma_side;
  constexpr int block_rows = PromptPlan::warps * warp_rows;
  Row* rows = ptx::dynamic_shared<Row>();
  auto* queries = reinterpret_cast<half*>(rows + block_rows);
  half* keys = queries + block_rows * (KeyWidth + 8);
  half* values = keys + PromptPlan::keys * (KeyWidth + 8);

  // Later rows see more keys, so they start first.
  const unsigned slices = slices_of(problem.value_width, ValueWidth);
  const unsigned columns = problem.keys.heads * slices;
  const RowTile tile = find_tile(problem, (gridDim.x - 1 - blockIdx.x) / columns, block_rows);
  if (tile.rows <= 0) return;
  const int kv_head = blockIdx.x % columns / slices;
  const int begin = blockIdx.x % slices * ValueWidth;
  const int end = min(begin + ValueWidth, problem.value_width);
  const int warp = warp_index();
  const int lane = threadIdx.x % warp_size;
  if (threadIdx.x < block_rows) rows[threadIdx.x] = describe_row(problem, tile, kv_head, threadIdx.x);
  __syncthreads();

  const Row* own_rows = rows + warp * warp_rows;
  const KeyRange clear = sight_of(own_rows[lane % warp_rows]).all;
  KeyRange seen = {INT_MAX, 0};
  for (int row = lane; row < block_rows; row += warp_size) {
    const KeyRange some = sight_of(rows[row]).some;
    seen = {min(seen.begin, some.begin), max(seen.end, some.end)};
  }
  const CachedHead cache = {problem, tile.sequence, kv_head, seen};
  half* own_keys = keys + warp * mma_side * (KeyWidth + 8);
  half* own_values = values + warp * mma_side * (ValueWidth + 8);

  int first = seen.begin / mma_side * mma_side;
  KeyTile current = cache.tile_at(first + warp * mma_side);
  cache.copy<KeyWidth>(own_keys, problem.keys, current, 0, problem.keys.width);
  stage_queries<KeyWidth>(queries, problem, rows, block_rows);
  RunningSoftmax<KeyWidth, ValueWidth, Stack, PromptPlan::keys> softmax;
  for (; first < seen.end; first += PromptPlan::keys) {
    receive_tile<KeyWidth, 0>(own_keys, problem.keys, 0, problem.keys.width);
    __syncthreads();
    cache.copy<ValueWidth>(own_values, problem.values, current, begin, end);
    current = cache.tile_at(current.first + PromptPlan::keys);
    softmax.score(queries + (warp * warp_rows + lanes_row()) * (KeyWidth + 8), keys + lanes_key() * (KeyWidth + 8));
    receive_tile<ValueWidth, 0>(own_values, problem.values, begin, end);
    __syncthreads();
    if (first + PromptPlan::keys < seen.end)
      cache.copy<KeyWidth>(own_keys, problem.keys, current, 0, problem.keys.width);
    softmax.adjust(problem, own_rows, clear, first);
    softmax.mix(values + lanes_row() * (ValueWidth + 8));
  }
  ptx::let_next_kernel_start();

  const int count = min(tile.rows - warp * warp_rows, warp_rows);
  if (write_results<ValueWidth>(problem, softmax, own_rows, count, begin, end)) return;
  __syncwarp();
  for (int row = warp * warp_rows; row < warp * warp_rows + count; ++row) {
    attend_exactly(problem, tile.sequence, rows[row], queries + row * (KeyWidth + 8), 1, begin, end);
  }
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
