// The sum of contiguous f64, as a tree of fixed blocks: memory is read in order along any dimension, the rounding error
// grows with the logarithm of the count, and the number of workers changes nothing.
#include <algorithm>

#include "treadle/backends/cpu/kernel.h"

namespace treadle::cpu {
namespace {

constexpr int64_t block_rows = 256;
constexpr int lanes = 8;

/// From [outer, rows, width] to [outer, blocks, width].
struct Level {
  Tensor x;
  Tensor y;
  int64_t rows;
  int64_t blocks;
  int64_t width;
};

/// Adds `lanes` neighbouring columns. A fixed count is what the compiler turns into vector code.
void add_columns(const double* x, int64_t rows, int64_t step, double* y) {
  double sums[lanes] = {};
  for (int64_t i = 0; i < rows; ++i) {
#pragma GCC unroll 8
    for (int j = 0; j < lanes; ++j) sums[j] += x[i * step + j];
  }
  std::copy_n(sums, lanes, y);
}

double sum_of(const double* x, int64_t count) {
  double sums[lanes];
  add_columns(x, count / lanes, lanes, sums);
  double total = ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
  for (int64_t i = count / lanes * lanes; i < count; ++i) total += x[i];
  return total;
}

void add_rows(const double* __restrict x, int64_t rows, int64_t width, double* __restrict y) {
  std::fill_n(y, width, 0.0);
  for (const double* end = x + rows * width; x < end; x += width) {
    int64_t j = 0;
    for (; j + lanes <= width; j += lanes) {
#pragma GCC unroll 8
      for (int lane = 0; lane < lanes; ++lane) y[j + lane] += x[j + lane];
    }
    for (; j < width; ++j) y[j] += x[j];
  }
}

void add_blocks(const Level& level, Range range) {
  const double* from = data<double>(level.x);
  double* to = data<double>(level.y);
  for (int64_t index = range.begin; index < range.end; ++index) {
    const int64_t first = index % level.blocks * block_rows;
    const int64_t rows = std::min(block_rows, level.rows - first);
    const double* x = from + (index / level.blocks * level.rows + first) * level.width;
    if (level.width == 1) {
      to[index] = sum_of(x, rows);
    } else {
      add_rows(x, rows, level.width, to + index * level.width);
    }
  }
}

}  // namespace

bool double_sum_kernel(const Node& node, Kernel& kernel) {
  const Tensor& x = node.inputs[0];
  const Tensor& y = node.outputs[0];
  if (x.dtype() != DType::f64 || !is_dense(x) || x.count() == 0) return false;
  const int axis = x.axis(node.get<int>());
  const int64_t width = element_count({x.shape().begin() + axis + 1, x.shape().end()});
  Level level{.y = x, .blocks = x.size(axis), .width = width};
  do {
    level.x = level.y;
    level.rows = level.blocks;
    level.blocks = (level.rows + block_rows - 1) / block_rows;
    level.y = level.blocks == 1 ? y : kernel.add_workspace(node, level.blocks * y.bytes());
    kernel.add_loop(y.count() / width * level.blocks, std::min(level.rows, block_rows) * width,
                    [level](Range range) { add_blocks(level, range); });
  } while (level.blocks > 1);
  return true;
}

}  // namespace treadle::cpu
