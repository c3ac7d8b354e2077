#include <algorithm>

#include "treadle/backends/cuda/launch.cuh"
#include "treadle/backends/cuda/linalg/epilogue.cuh"
#include "treadle/backends/cuda/linalg/format_sets.cuh"
#include "treadle/backends/cuda/linalg/many_tokens.cuh"

namespace treadle::cuda {
namespace {

constexpr int threads = many_token_warps * warp_size;

/// A warp takes two neighbouring tiles, or one tile of both matrices of a gated product. Blocks that run together share
/// their weights.
template <FormatSet set>
__global__ void __launch_bounds__(threads, 2) multiply_many_tokens(const __grid_constant__ Product product) {
  const ProductMatrix& matrix = matrix_of(product, blockIdx.y);
  const bool gated = matrix.up_units != nullptr;
  const int pair = (blockIdx.y - matrix.first_block) * many_token_warps + threadIdx.x / warp_size;
  const int tile = gated ? pair : 2 * pair;
  const int first_token = blockIdx.x * block_tokens;
  const auto tile_at = [&](const std::byte* units, int index) {
    return units + static_cast<int64_t>(min(index, (matrix.rows - 1) / tile_rows)) * matrix.columns * matrix.unit_bytes;
  };
  const ManyTokenWork work = {
      .tiles = {tile_at(matrix.units, tile), gated ? tile_at(matrix.up_units, tile) : tile_at(matrix.units, tile + 1)},
      .columns = matrix.columns,
      .chunks = matrix.chunks + static_cast<int64_t>(first_token) * chunk_bytes,
      .column_stride = static_cast<int64_t>(product.input.tokens) * chunk_bytes,
      .tokens = product.input.tokens - first_token};
  LaneSums sums[block_octets][2] = {};
  ptx::wait_for_previous_kernel();
  with_unit_in<set>(matrix.dtype, [&](auto unit) { multiply_tiles<decltype(unit)>(work, sums); });

  // Through shared memory, so that the code of the epilogue stands once.
  __syncthreads();
  auto* kept = ptx::dynamic_shared<LaneSums[threads]>();
#pragma unroll
  for (int i = 0; i < block_octets * 8; ++i) kept[i / 4][threadIdx.x][i % 4] = sums[i / 8][i / 4 % 2][i % 4];
  const int lane = threadIdx.x % warp_size;
#pragma unroll 1
  for (int octet = 0; octet < block_octets; ++octet) {
    const int row = tile * tile_rows + lane / 4;
    const int token = first_token + octet * 8 + lane % 4 * 2;
    const Epilogue first(product, matrix, row, token);
    const Epilogue second(product, matrix, gated ? matrix.rows : row + tile_rows, token);
    first.store(kept[2 * octet][threadIdx.x], kept[2 * octet + 1][threadIdx.x]);
    second.store(kept[2 * octet + 1][threadIdx.x], kept[2 * octet + 1][threadIdx.x]);
  }
}

}  // namespace

void multiply_many(Product product, const Stream& stream) {
  int blocks = 0;
  int unit_bytes = 0;
  for (int i = 0; i < product.matrix_count; ++i) {
    ProductMatrix& matrix = product.matrices[i];
    matrix.first_block = blocks;
    blocks += divide_up(matrix.rows, many_token_warps * tile_rows * (matrix.up_units != nullptr ? 1 : 2));
    unit_bytes = std::max(unit_bytes, matrix.unit_bytes);
  }
  launch(kernel_for(product.matrices[0].dtype, multiply_many_tokens<FormatSet::common>,
                    multiply_many_tokens<FormatSet::extra>),
         {.grid = dim3(divide_up(product.input.tokens, block_tokens), blocks),
          .block = dim3(threads),
          .shared_bytes = many_token_shared_bytes(unit_bytes),
          .overlap = true},
         stream, product);
}

}  // namespace treadle::cuda
