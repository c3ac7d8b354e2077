#pragma once

#include "treadle/sci/solution.h"

namespace treadle::sci {

/// sci/differentiate.h makes one from ops.
struct Residuals {
  /// Returns equally many for every x.
  std::function<std::vector<double>(std::span<const double> x)> values;
  /// Returns [residuals, variables]. Without it, central differences take two calls of `values` for each variable.
  std::function<std::vector<double>(std::span<const double> x)> jacobian;
};

struct LevenbergMarquardtOptions {
  double value_tolerance = 1e-12;     // on an undamped step's decrease, relative to the value
  double step_tolerance = 1e-10;      // on a step, relative to x
  double gradient_tolerance = 1e-10;  // on the cosine between the residuals and each column of the Jacobian
  int64_t max_iterations = 1000;      // steps tried
  bool must_converge = true;
};

/// A local minimum of half the sum of the squared residuals, in More's form with a trust region. The variables may have
/// any scales, and one that the residuals do not depend on is left as it started.
Solution levenberg_marquardt(const Residuals& residuals, std::vector<double> start,
                             const LevenbergMarquardtOptions& options = {});

}  // namespace treadle::sci
