#include "treadle/ml/svm/kernel.h"

#include <type_traits>

#include "treadle/ml/wide.h"

namespace treadle::ml {
namespace {

using wide::Doubles;

constexpr int64_t vectors = KernelPoints::panel / 4;

template <bool radial, class T>
[[gnu::always_inline]] inline void evaluate_panel(const double* panel, const double* point, int64_t width, double gamma,
                                                  T* values) {
  Doubles sums[vectors]{};
  for (int64_t i = 0; i < width; ++i) {
#pragma GCC unroll 4
    for (int64_t v = 0; v < vectors; ++v) {
      const auto others = wide::load<Doubles>(panel + i * KernelPoints::panel + 4 * v);
      sums[v] += radial ? (others - point[i]) * (others - point[i]) : others * point[i];
    }
  }
#pragma GCC unroll 4
  for (int64_t v = 0; v < vectors; ++v) {
    // Stopping at e^-80 keeps the floats normal, and so fast.
    const Doubles kernel = radial ? wide::exp(wide::max(-gamma * sums[v], wide::all(-80))) : sums[v];
    if constexpr (std::is_same_v<T, float>) {
      wide::store(values + 4 * v, __builtin_convertvector(kernel, wide::FourFloats));
    } else {
      wide::store(values + 4 * v, kernel);
    }
  }
}

}  // namespace

KernelPoints::KernelPoints(const KernelFunction& function, std::span<const double* const> points)
    : function_(function), padded_(whole_panels(std::ssize(points))), panels_(padded_ * function.width) {
  for (int64_t point = 0; point < std::ssize(points); ++point) {
    double* column = &panels_[point / panel * panel * function.width + point % panel];
    for (int64_t i = 0; i < function.width; ++i) column[i * panel] = points[point][i];
  }
}

template <class T>
void KernelPoints::evaluate(const double* point, int64_t begin, int64_t end, T* values) const {
  wide::run([=, function = function_, panels = panels_.data()] {
    for (int64_t first = begin; first < end; first += panel) {
      const double* others = panels + first * function.width;
      if (function.radial) {
        evaluate_panel<true>(others, point, function.width, function.gamma, values + first - begin);
      } else {
        evaluate_panel<false>(others, point, function.width, function.gamma, values + first - begin);
      }
    }
  });
}

template void KernelPoints::evaluate(const double*, int64_t, int64_t, float*) const;
template void KernelPoints::evaluate(const double*, int64_t, int64_t, double*) const;

}  // namespace treadle::ml
