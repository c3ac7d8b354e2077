// The sum and the maximum of contiguous f64, as a tree of fixed blocks: memory is read in order along any dimension,
// the rounding error grows with the logarithm of the count, and the number of workers changes nothing.
#include <algorithm>
#include <cmath>
#include <limits>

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

struct Total {
  static constexpr double start = 0;
  static double with(double total, double value) { return total + value; }
};

struct Greatest {
  static constexpr double start = -std::numeric_limits<double>::infinity();
  static double with(double greatest, double value) { return std::isnan(value) ? value : std::max(greatest, value); }
};

/// A fixed count of lanes is what the compiler turns into vector code.
template <class Fold>
void fold_rows(const double* __restrict x, int64_t rows, int64_t width, double* __restrict y) {
  std::fill_n(y, width, Fold::start);
  for (const double* end = x + rows * width; x < end; x += width) {
    int64_t j = 0;
    for (; j + lanes <= width; j += lanes) {
#pragma GCC unroll 8
      for (int lane = 0; lane < lanes; ++lane) y[j + lane] = Fold::with(y[j + lane], x[j + lane]);
    }
    for (; j < width; ++j) y[j] = Fold::with(y[j], x[j]);
  }
}

template <class Fold>
double fold_line(const double* x, int64_t count) {
  double parts[lanes];
  fold_rows<Fold>(x, count / lanes, lanes, parts);
  double result = Fold::start;
  for (const double part : parts) result = Fold::with(result, part);
  for (int64_t i = count / lanes * lanes; i < count; ++i) result = Fold::with(result, x[i]);
  return result;
}

template <class Fold>
void fold_blocks(const Level& level, Range range) {
  const double* from = data<double>(level.x);
  double* to = data<double>(level.y);
  for (int64_t index = range.begin; index < range.end; ++index) {
    const int64_t first = index % level.blocks * block_rows;
    const int64_t rows = std::min(block_rows, level.rows - first);
    const double* x = from + (index / level.blocks * level.rows + first) * level.width;
    if (level.width == 1) {
      to[index] = fold_line<Fold>(x, rows);
    } else {
      fold_rows<Fold>(x, rows, level.width, to + index * level.width);
    }
  }
}

bool add_tree(const Node& node, Kernel& kernel, void (*fold)(const Level&, Range)) {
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
                    [level, fold](Range range) { fold(level, range); });
  } while (level.blocks > 1);
  return true;
}

}  // namespace

bool double_sum_kernel(const Node& node, Kernel& kernel) { return add_tree(node, kernel, fold_blocks<Total>); }
bool double_max_kernel(const Node& node, Kernel& kernel) { return add_tree(node, kernel, fold_blocks<Greatest>); }

}  // namespace treadle::cpu
