#include <algorithm>

#include "treadle/backends/cpu/strided.h"

namespace treadle::cpu {
namespace {

// Columns whose sums advance together. Each still adds its terms in order, and none waits for another.
constexpr int tile_columns = 8;

struct Matrix {
  const float* data;
  int64_t row_step;
  int64_t column_step;
};

template <int columns>
void multiply_tile(Line<float> a, Matrix b, int64_t inner, float* y) {
  float sums[columns] = {};
  for (int64_t k = 0; k < inner; ++k) {
#pragma GCC unroll 8
    for (int j = 0; j < columns; ++j) sums[j] += a[k] * b.data[k * b.row_step + j * b.column_step];
  }
  for (int j = 0; j < columns; ++j) y[j] = sums[j];
}

/// x with the leading dimensions of y.
Tensor broadcast_batch(const Tensor& x, const Tensor& y) {
  Shape shape = y.shape();
  shape[shape.size() - 2] = x.size(-2);
  shape.back() = x.size(-1);
  return x.broadcast_to(shape);
}

/// `range` counts y's values in row-major order.
void multiply(const Tensor& a, const Tensor& b, const Tensor& y, Range range) {
  const int64_t inner = a.size(-1);
  const int64_t columns = y.size(-1);
  for (int64_t at = range.begin; at < range.end;) {
    const int64_t row = at / columns;
    const int64_t end = std::min(range.end, (row + 1) * columns);
    const Line<float> left = line<float>(a, row);
    const Line<float> top = line<float>(b, row / y.size(-2) * inner);
    const auto right = [&] { return Matrix{&top[at - row * columns], b.strides()[b.rank() - 2], top.step}; };
    for (; at + tile_columns <= end; at += tile_columns)
      multiply_tile<tile_columns>(left, right(), inner, data<float>(y) + at);
    for (; at < end; ++at) multiply_tile<1>(left, right(), inner, data<float>(y) + at);
  }
}

}  // namespace

bool matmul_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  const Tensor& y = node.outputs[0];
  const Tensor a = broadcast_batch(node.inputs[0], y);
  const Tensor b = broadcast_batch(node.inputs[1], y);
  if (a.size(-1) == 0) {
    kernel.add_loop(y.count(), 1,
                    [y](Range range) { std::fill(data<float>(y) + range.begin, data<float>(y) + range.end, 0.0f); });
  } else {
    kernel.add_loop(y.count(), a.size(-1), [a, b, y](Range range) { multiply(a, b, y, range); });
  }
  return true;
}

}  // namespace treadle::cpu
