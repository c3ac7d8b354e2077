// The op "column_sums". Blocks sum 64 columns of every so many rows, and the same kernel then sums their results.
#include "treadle/backends/cuda/training/mixed.cuh"

namespace treadle::cuda {
namespace {

constexpr int block_columns = 64;
constexpr int row_threads = block_columns / 8;
constexpr int block_rows = most_threads / row_threads;
constexpr int batch = 4;  // rows that a thread loads together

/// Row `blockIdx.y` of `out` gets the first `columns` sums.
__global__ void __launch_bounds__(most_threads)
    add_rows(const Mixed<8> x, int64_t rows, int64_t stride, int64_t columns, float* out) {
  __shared__ float of_warps[most_threads / warp_size][block_columns];
  follow_previous_kernel();
  const int64_t left = int64_t{blockIdx.x} * block_columns;
  const int own = static_cast<int>(threadIdx.x % row_threads) * 8;
  const int64_t step = int64_t{gridDim.y} * block_rows;
  float sums[8] = {};
  for (int64_t row = blockIdx.y * block_rows + threadIdx.x / row_threads; row < rows && left + own < stride;
       row += batch * step) {
    Mixed<8>::Piece pieces[batch] = {};
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      if (row + i * step < rows) pieces[i] = x.load((row + i * step) * stride + left + own);
    }
#pragma unroll
    for (const auto& piece : pieces) {
      float values[8];
      x.unpack(values, piece);
#pragma unroll
      for (int i = 0; i < 8; ++i) sums[i] += values[i];
    }
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) {
#pragma unroll
    for (int apart = row_threads; apart < warp_size; apart *= 2) sums[i] += __shfl_xor_sync(all_lanes, sums[i], apart);
    if (threadIdx.x % warp_size < row_threads) of_warps[threadIdx.x / warp_size][own + i] = sums[i];
  }
  __syncthreads();
  if (threadIdx.x >= block_columns || left + threadIdx.x >= columns) return;
  float total = 0;
#pragma unroll
  for (const auto& of_warp : of_warps) total += of_warp[threadIdx.x];
  out[blockIdx.y * stride + left + threadIdx.x] = total;
}

/// A multiprocessor holds one block, so they fill the card once or, where that would leave much of it idle, four times.
int64_t count_parts(int64_t rows, int64_t columns, const Properties& properties) {
  const int64_t slices = std::max<int64_t>(divide_up<int64_t>(columns, block_columns), 1);
  return rows <= 4 * batch * block_rows
             ? 1
             : std::max<int64_t>(properties.multiprocessors * (slices > 16 ? 4 : 1) / slices, 1);
}

}  // namespace

int64_t column_scratch_bytes(int64_t rows, int64_t columns, const Properties& properties) {
  return count_parts(rows, columns, properties) * padded_to_eight(columns) * int64_t{sizeof(float)};
}

void sum_columns(const Tensor& matrix, const Tensor& scratch, const Tensor& out, const Stream& stream) {
  const int64_t stride = padded_to_eight(out.count());
  const auto add = [&](const Tensor& x, int64_t rows, int64_t parts, int64_t columns, const Tensor& to) {
    launch(add_rows,
           {.grid = dim3(divide_up<int64_t>(stride, block_columns), parts), .block = most_threads, .overlap = true},
           stream, Mixed<8>(x), rows, stride, columns, data<float>(to));
  };
  const int64_t parts = count_parts(matrix.size(0), stride, stream.properties);
  if (parts == 1) return add(matrix, matrix.size(0), 1, out.count(), out);
  add(matrix, matrix.size(0), parts, stride, scratch);
  add(scratch, parts, 1, out.count(), out);
}

bool column_sums_kernel(const Node& node, Kernel& kernel) {
  const Tensor& x = node.inputs[0];
  if (!is_dense(x) || x.offset() % 16 != 0) return false;
  const Tensor scratch = kernel.add_workspace(column_scratch_bytes(x.size(0), x.size(1), kernel.properties()));
  kernel.add_launch([=, out = node.outputs[0]](const Stream& stream) { sum_columns(x, scratch, out, stream); });
  return true;
}

}  // namespace treadle::cuda
