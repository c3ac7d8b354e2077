#include <algorithm>
#include <numeric>

#include "treadle/backends/cpu/kernel.h"

namespace treadle::cpu {
namespace {

constexpr int64_t piece_values = 4096;  // fixed, so that the sum does not depend on the workers

double sum_piece(const float* x, int64_t count) {
  constexpr int lanes = 16;
  float sums[lanes] = {};
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
#pragma GCC unroll 16
    for (int j = 0; j < lanes; ++j) sums[j] += x[i + j] * x[i + j];
  }
  double total = std::accumulate(sums, sums + lanes, 0.0);
  for (; i < count; ++i) total += x[i] * x[i];
  return total;
}

}  // namespace

bool sum_of_squares_kernel(const Node& node, Kernel& kernel) {
  const Tensor& x = node.inputs[0];
  if (x.dtype() != DType::f32 || !is_dense(x)) return false;
  const int64_t count = x.count();
  const int64_t pieces = (count + piece_values - 1) / piece_values;
  const Tensor sums = kernel.add_workspace(node, pieces * static_cast<int64_t>(sizeof(double)));
  kernel.add_loop(pieces, piece_values / 4, [x, sums, count](Range range) {
    for (int64_t piece = range.begin; piece < range.end; ++piece) {
      const int64_t first = piece * piece_values;
      data<double>(sums)[piece] = sum_piece(data<float>(x) + first, std::min(piece_values, count - first));
    }
  });
  kernel.add_phase(1, [y = node.outputs[0], sums, pieces](Task) {
    *data<float>(y) = static_cast<float>(std::accumulate(data<double>(sums), data<double>(sums) + pieces, 0.0));
  });
  return true;
}

}  // namespace treadle::cpu
