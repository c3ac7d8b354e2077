// The kernels before and after a product in f16.
#include "treadle/backends/cuda/launch.cuh"
#include "treadle/backends/cuda/linalg/epilogue.cuh"
#include "treadle/backends/cuda/linalg/half_input.cuh"

namespace treadle::cuda {
namespace {

/// A block for each token.
template <bool normed>
__global__ void __launch_bounds__(most_threads, normed ? 1 : 2)
    write_half_rows(const ProductInput input, const HalfInput halves) {
  ptx::let_next_kernel_start();
  HalfRow<normed> row(input, halves);
  ptx::wait_for_previous_kernel();
  const float scale = row.read(input.x + static_cast<int64_t>(blockIdx.x) * input.width);
  if (threadIdx.x == 0) halves.scales[blockIdx.x] = scale;
  row.write(blockIdx.x, input.tokens, blockIdx.x);
}

constexpr int finishing_threads = 128;
constexpr int band_threads = band_rows / 4;

/// The grid is (pair of tokens, band). A thread adds four rows.
__global__ void __launch_bounds__(finishing_threads) add_parts(const __grid_constant__ HalfProduct work) {
  ptx::let_next_kernel_start();
  const Product& product = work.product;
  const ProductMatrix& matrix = matrix_of(product, blockIdx.y);
  const bool gated = matrix.up_units != nullptr;
  const int token = blockIdx.x * (finishing_threads / band_threads) + threadIdx.x / band_threads;
  const int place = threadIdx.x % band_threads * 4;
  const int tile = (blockIdx.y - matrix.first_block) * band_tiles + place / tile_rows;
  const int row = (gated ? tile / 2 : tile) * tile_rows + place % tile_rows;
  const bool is_up = gated && tile % 2 != 0;
  const float* bias = is_up ? matrix.up_bias : matrix.bias;
  const int64_t token_step = int64_t{work.plan.bands} * band_rows;
  const int64_t first = static_cast<int64_t>(token) * matrix.rows;
  ptx::wait_for_previous_kernel();
  if (token >= product.input.tokens) return;

  const Quad residuals = product.residual != nullptr ? Quad(product.residual + first, matrix.rows, row / 4) : Quad();
  Quad sums = bias != nullptr ? Quad(bias, matrix.rows, row / 4) : Quad();
  const float* parts = work.part_sums + token * token_step + blockIdx.y * band_rows + place;
#pragma unroll 8
  for (int part = 0; part < work.plan.parts; ++part) {
    const float4 four = *reinterpret_cast<const float4*>(parts + part * token_step * product.input.tokens);
    sums.values[0] += four.x;
    sums.values[1] += four.y;
    sums.values[2] += four.z;
    sums.values[3] += four.w;
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    float value = sums.values[i];
    if (product.activates) value = activate(product.activation, value);
    if (gated) value *= __shfl_xor_sync(all_lanes, sums.values[i], tile_rows / 4);
    sums.values[i] = value + residuals.values[i];
  }
  if (is_up) return;
  float* out = matrix.out + first + row;
  if (row + 4 <= matrix.rows && reinterpret_cast<uintptr_t>(out) % 16 == 0) {
    *reinterpret_cast<float4*>(out) = {sums.values[0], sums.values[1], sums.values[2], sums.values[3]};
    return;
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (row + i < matrix.rows) out[i] = sums.values[i];
  }
}

}  // namespace

void write_halves(const ProductInput& input, const HalfInput& halves, const Stream& stream) {
  launch(input.norm_weight != nullptr ? write_half_rows<true> : write_half_rows<false>,
         {.grid = dim3(input.tokens), .block = dim3(half_row_threads(halves)), .overlap = true}, stream, input, halves);
}

void finish_parts(const HalfProduct& work, const Stream& stream) {
  const dim3 grid(divide_up(work.product.input.tokens, finishing_threads / band_threads), work.plan.bands);
  launch(add_parts, {.grid = grid, .block = dim3(finishing_threads), .overlap = true}, stream, work);
}

}  // namespace treadle::cuda
