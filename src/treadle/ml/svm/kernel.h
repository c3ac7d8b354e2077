#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "treadle/ml/routines.h"

namespace treadle::ml {

/// exp(-gamma |a - b|²), or else a·b.
struct KernelFunction {
  int64_t width;
  bool radial;
  double gamma;
};

/// Points laid out for computing the kernel between one point and all of them.
class KernelPoints {
 public:
  static constexpr int64_t panel = KernelRow::panel;

  static int64_t whole_panels(int64_t count) { return (count + panel - 1) / panel * panel; }

  KernelPoints(const KernelFunction& function, std::span<const double* const> points);

  /// Their number, rounded up to whole panels with points at the origin.
  int64_t padded() const { return padded_; }

  /// The kernel of `point` with those from `begin` to `end`, which are whole panels. `T` is float or double.
  template <class T>
  void evaluate(const double* point, int64_t begin, int64_t end, T* values) const;

 private:
  KernelFunction function_;
  int64_t padded_;
  std::vector<double> panels_;  // [panels, width, panel]
};

}  // namespace treadle::ml
