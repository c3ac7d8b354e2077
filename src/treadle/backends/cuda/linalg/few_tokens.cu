#include <algorithm>

#include "treadle/backends/cuda/launch.cuh"
#include "treadle/backends/cuda/linalg/epilogue.cuh"
#include "treadle/backends/cuda/linalg/few_tokens.cuh"
#include "treadle/backends/cuda/linalg/format_sets.cuh"
#include "treadle/backends/cuda/linalg/one_token.cuh"

namespace treadle::cuda {
namespace {

constexpr int threads = few_token_warps * warp_size;

template <FormatSet set, bool one_row, bool bulk>
__global__ void __launch_bounds__(threads, 2) multiply_few_tokens(const __grid_constant__ Product product) {
  ptx::let_next_kernel_start();
  const ProductMatrix& matrix = matrix_of(product, blockIdx.x);
  const int tiles = divide_up(matrix.rows, tile_rows);
  const int index = blockIdx.x - matrix.first_block;
  if (index >= matrix.blocks) return ptx::wait_for_previous_kernel();
  const int first_tile = tiles * index / matrix.blocks;
  const int end_tile = tiles * (index + 1) / matrix.blocks;
  const int64_t skipped = static_cast<int64_t>(first_tile) * matrix.columns * matrix.unit_bytes;
  FewTokenBlock<one_row, bulk> block({.units = matrix.units + skipped,
                                      .up_units = matrix.up_units != nullptr ? matrix.up_units + skipped : nullptr,
                                      .tiles = end_tile - first_tile,
                                      .columns = matrix.columns,
                                      .unit_bytes = matrix.unit_bytes},
                                     product.input.tokens);
  if (one_row && blockIdx.x == 0) prefetch_floats(product.input.norm_weight, product.input.width);
  if (index == 0) prefetch_floats(matrix.bias, matrix.rows);
  ptx::wait_for_previous_kernel();

  for (; block.has_pass(); block.next_pass()) {
    with_unit_in<set>(matrix.dtype,
                      [&](auto unit) { block.template multiply<decltype(unit)>(product.input, matrix.chunks); });
    const auto place = block.place();
    const Epilogue epilogue(product, matrix, place.exists ? first_tile * tile_rows + place.row : matrix.rows,
                            place.token);
    LaneSums sums = {};
    LaneSums up_sums = {};
    block.read_sums(product.input, sums, up_sums);
    epilogue.store(sums, up_sums);
  }
}

template <FormatSet set>
auto kernel_of(bool one_row, bool bulk) {
  if (bulk) return one_row ? multiply_few_tokens<set, true, true> : multiply_few_tokens<set, false, true>;
  return one_row ? multiply_few_tokens<set, true, false> : multiply_few_tokens<set, false, false>;
}

/// Gives each further block to the matrix whose blocks have the most bytes to read.
void share_blocks(Product& product, int available) {
  const auto burden = [](const ProductMatrix& matrix) {
    const int tiles = divide_up(matrix.rows, tile_rows);
    return matrix.blocks >= tiles ? 0 : int64_t{divide_up(tiles, matrix.blocks)} * matrix.columns * matrix.unit_bytes;
  };
  for (int i = 0; i < product.matrix_count; ++i) product.matrices[i].blocks = 1;
  for (int given = product.matrix_count; given < available; ++given) {
    ProductMatrix* heaviest = product.matrices;
    for (int i = 1; i < product.matrix_count; ++i) {
      if (burden(product.matrices[i]) > burden(*heaviest)) heaviest = &product.matrices[i];
    }
    if (burden(*heaviest) > 0) ++heaviest->blocks;
  }
  int total = 0;
  for (int i = 0; i < product.matrix_count; ++i) {
    product.matrices[i].first_block = total;
    total += product.matrices[i].blocks;
  }
}

}  // namespace

LaunchShape few_token_shape(const Product& product, size_t shared_bytes, const Properties& properties) {
  // Blocks without work keep their places too. Otherwise two blocks of the next product would share a multiprocessor,
  // and so on through the step, which costs a tenth of a small model's speed.
  const int blocks = std::max(properties.multiprocessors, product.matrix_count);
  // Whatever ran before, no two blocks with over half the shared memory share a multiprocessor, so the kernels after
  // this one are spread evenly again. Two such kernels cannot overlap, but products without a norm are seldom
  // neighbours.
  const bool spreads = properties.hopper && product.input.norm_weight == nullptr;
  return {.grid = dim3(blocks),
          .block = dim3(threads),
          .shared_bytes = std::max<size_t>(shared_bytes, spreads ? properties.shared_bytes_per_multiprocessor / 2 : 0),
          .overlap = product.frozen};
}

void multiply_few(Product product, const Stream& stream) {
  share_blocks(product, stream.properties.multiprocessors);
  if (suits_one_token(product, stream.properties)) return multiply_one_token(product, stream);
  const bool one_row = product.matrices[0].chunks == nullptr;
  const bool bulk = stream.properties.hopper;
  const auto kernel = kernel_for(product.matrices[0].dtype, kernel_of<FormatSet::common>(one_row, bulk),
                                 kernel_of<FormatSet::extra>(one_row, bulk));
  launch(kernel, few_token_shape(product, sizeof(FewTokenMemory), stream.properties), stream, product);
}

}  // namespace treadle::cuda
