#include "treadle/ml/svm/kernel.h"

#include <type_traits>

namespace treadle::ml {

KernelPoints::KernelPoints(const KernelFunction& function, std::span<const double* const> points)
    : function_(function), padded_(whole_panels(std::ssize(points))), panels_(padded_ * function.width) {
  for (int64_t point = 0; point < std::ssize(points); ++point) {
    double* column = &panels_[point / panel * panel * function.width + point % panel];
    for (int64_t i = 0; i < function.width; ++i) column[i * panel] = points[point][i];
  }
}

template <class T>
void KernelPoints::evaluate(const double* point, int64_t begin, int64_t end, T* values) const {
  const KernelRow row{.point = point,
                      .panels = panels_.data() + begin * function_.width,
                      .count = end - begin,
                      .width = function_.width,
                      .radial = function_.radial,
                      .gamma = function_.gamma};
  if constexpr (std::is_same_v<T, float>) {
    routines().float_kernel_row(row, values);
  } else {
    routines().double_kernel_row(row, values);
  }
}

template void KernelPoints::evaluate(const double*, int64_t, int64_t, float*) const;
template void KernelPoints::evaluate(const double*, int64_t, int64_t, double*) const;

}  // namespace treadle::ml
