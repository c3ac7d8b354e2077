#include "treadle/ops/linalg/distances.h"

#include <algorithm>
#include <cmath>

#include "treadle/backends/cpu/kernel.h"

namespace treadle::cpu {
namespace {

constexpr int64_t block_rows = 16;  // of a, which share one pass over b
constexpr int others = 4;           // rows of b whose sums advance together

template <DistanceMetric metric>
double with_gap(double total, double gap) {
  if constexpr (metric == DistanceMetric::manhattan) return total + std::abs(gap);
  if constexpr (metric == DistanceMetric::chebyshev) return std::isnan(gap) ? gap : std::max(total, std::abs(gap));
  return total + gap * gap;
}

/// From one row to `count` rows, at most `others`. Where there are fewer, the last stands in for the rest.
template <class T, DistanceMetric metric>
void measure_row(const T* a, const T* b, int64_t count, int64_t width, T* y) {
  double totals[others] = {};
  for (int64_t k = 0; k < width; ++k) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < others; ++j) {
      totals[j] = with_gap<metric>(totals[j], double{a[k]} - b[std::min(j, count - 1) * width + k]);
    }
  }
  for (int64_t j = 0; j < count; ++j)
    y[j] = static_cast<T>(metric == DistanceMetric::euclidean ? std::sqrt(totals[j]) : totals[j]);
}

template <class T>
auto routine_for(DistanceMetric metric) {
  switch (metric) {
    case DistanceMetric::squared_euclidean: return measure_row<T, DistanceMetric::squared_euclidean>;
    case DistanceMetric::manhattan: return measure_row<T, DistanceMetric::manhattan>;
    case DistanceMetric::chebyshev: return measure_row<T, DistanceMetric::chebyshev>;
    default: return measure_row<T, DistanceMetric::euclidean>;
  }
}

template <class T>
void measure(const Node& node, Range rows) {
  const auto routine = routine_for<T>(node.get<DistanceMetric>());
  const T* a = data<T>(node.inputs[0]);
  const T* b = data<T>(node.inputs[1]);
  T* y = data<T>(node.outputs[0]);
  const int64_t columns = node.inputs[1].size(0);
  const int64_t width = node.inputs[1].size(1);
  for (int64_t first = rows.begin; first < rows.end; first += block_rows) {
    for (int64_t j = 0; j < columns; j += others) {
      for (int64_t i = first; i < std::min(rows.end, first + block_rows); ++i) {
        routine(a + i * width, b + j * width, std::min<int64_t>(others, columns - j), width, y + i * columns + j);
      }
    }
  }
}

}  // namespace

bool distances_kernel(const Node& node, Kernel& kernel) {
  // The cosine's composite is a matmul.
  if (node.get<DistanceMetric>() == DistanceMetric::cosine || !std::ranges::all_of(node.inputs, is_dense)) return false;
  const auto work = node.outputs[0].dtype() == DType::f32 ? measure<float> : measure<double>;
  kernel.add_loop(node.inputs[0].size(0), node.inputs[1].count(), [work, node](Range rows) { work(node, rows); });
  return true;
}

}  // namespace treadle::cpu
