#pragma once

#include "treadle/sci/solution.h"

namespace treadle::sci {

/// Writes all of a matrix's product with x.
using LinearMap = std::function<void(std::span<const double> x, std::span<double> product)>;

struct LinearSystemOptions {
  LinearMap preconditioner;    // optional: near the matrix's inverse, and also positive definite
  std::vector<double> start;   // empty for zeros
  double tolerance = 1e-10;    // on |b - A x| / |b|
  int64_t max_iterations = 0;  // 0 allows 10 for each unknown
  bool must_converge = true;
};

/// Solves A x = b for a symmetric, positive definite A. The solution's `value` is |b - A x|.
Solution conjugate_gradient(const LinearMap& matrix, std::span<const double> b,
                            const LinearSystemOptions& options = {});

struct NonlinearOptions {
  double gradient_tolerance = 1e-5;  // on the largest entry
  int64_t max_iterations = 0;        // 0 allows 200 for each variable
  bool must_converge = true;
};

/// A local minimum along Polak and Ribiere's conjugate directions.
Solution nonlinear_conjugate_gradient(const Objective& objective, std::vector<double> start,
                                      const NonlinearOptions& options = {});

}  // namespace treadle::sci
