#include "treadle/backends/cuda/strided.cuh"

namespace treadle::cuda {
namespace {

constexpr int tile = 16;

struct Matrices {
  Matrices(const Tensor& x, Shape shape) : first(data<float>(x)), rows(x.size(-2)), columns(x.size(-1)) {
    shape[shape.size() - 2] = rows;
    shape.back() = columns;
    walk = walk_outer(x.broadcast_to(shape), 2);
    row_step = x.strides()[x.rank() - 2];
    column_step = x.strides().back();
  }

  __device__ float at(int64_t start, int64_t row, int64_t column) const {
    return row < rows && column < columns ? first[start + row * row_step + column * column_step] : 0;
  }

  const float* first;
  int64_t rows;
  int64_t columns;
  Walk walk;
  int64_t row_step;
  int64_t column_step;
};

/// A block for each tile of y. Each sum adds its terms in order.
struct Product {
  __device__ void operator()(int64_t block) const {
    __shared__ float left[tile][tile];
    __shared__ float right[tile][tile];
    const unsigned down = threadIdx.x / tile;
    const unsigned across = threadIdx.x % tile;
    const int64_t column = block % tiles_across * tile + across;
    const int64_t row = block / tiles_across % tiles_down * tile + down;
    const int64_t matrix = block / tiles_across / tiles_down;
    const int64_t a_start = offset_of(a.walk, matrix);
    const int64_t b_start = offset_of(b.walk, matrix);
    float sum = 0;
    for (int64_t start = 0; start < a.columns; start += tile) {
      left[down][across] = a.at(a_start, row, start + across);
      right[down][across] = b.at(b_start, start + down, column);
      __syncthreads();
      for (int k = 0; k < tile; ++k) sum += left[down][k] * right[k][across];
      __syncthreads();
    }
    if (row < a.rows && column < b.columns) y[(matrix * a.rows + row) * b.columns + column] = sum;
  }

  Matrices a;
  Matrices b;
  int64_t tiles_down;
  int64_t tiles_across;
  float* y;
};

}  // namespace

bool matmul_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  const Tensor& y = node.outputs[0];
  if (y.count() == 0) return true;
  const int64_t down = divide_up<int64_t>(y.size(-2), tile);
  const int64_t across = divide_up<int64_t>(y.size(-1), tile);
  const auto blocks = static_cast<unsigned>(y.count() / (y.size(-2) * y.size(-1)) * down * across);
  kernel.add_launch([=](const Stream& stream) {
    launch(for_each_line<Product>, {.grid = blocks, .block = tile * tile, .overlap = true}, stream,
           Product{{node.inputs[0], y.shape()}, {node.inputs[1], y.shape()}, down, across, data<float>(y)});
  });
  return true;
}

}  // namespace treadle::cuda
