#include "treadle/backends/cuda/attention/exact_attention.cuh"

namespace treadle::cuda {
namespace {

__global__ void exact_attention(const __grid_constant__ AttentionProblem problem) {
  const RowTile tile = find_tile(problem, blockIdx.x, exact_tile_rows);
  const int warp = threadIdx.x / warp_size;
  if (warp >= tile.rows) return;
  const Row row = describe_row(problem, tile, blockIdx.y, warp);
  const float* query = problem.query.data + int64_t{row.index} * problem.keys.width;
  attend_exactly(problem, tile.sequence, row, query, problem.scale, 0, problem.value_width);
}

}  // namespace

void launch_exact_attention(const AttentionProblem& problem, int row_tiles, const Stream& stream) {
  launch(exact_attention, {.grid = dim3(row_tiles, problem.keys.heads), .block = exact_tile_rows * warp_size}, stream,
         problem);
}

}  // namespace treadle::cuda
