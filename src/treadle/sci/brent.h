// Brent's methods for a function of one variable. Neither needs a derivative, or leaves its interval.
#pragma once

#include "treadle/sci/solution.h"

namespace treadle::sci {

using ScalarFunction = std::function<double(double)>;

struct ScalarSolution : Outcome {
  double x = 0;
  double value = 0;
};

struct BrentOptions {
  /// On x, besides what rounding allows: 4e-16 |x| for a root, and 3e-8 |x| for a minimum.
  double tolerance = 2e-12;
  int64_t max_iterations = 500;
  bool must_converge = true;
};

/// A root between two points where the function has opposite signs. A change of sign at a pole is no convergence.
ScalarSolution brent_root(const ScalarFunction& function, double low, double high, const BrentOptions& options = {});

/// A local minimum between two points. One at an end is approached, but not evaluated.
ScalarSolution brent_minimum(const ScalarFunction& function, double low, double high, const BrentOptions& options = {});

}  // namespace treadle::sci
