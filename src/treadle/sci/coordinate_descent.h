// Lasso and elastic net: the w that minimizes
//
//   |y - X w|^2 / (2 rows) + l1 * sum(|w|) + l2 / 2 * sum(w^2)
//
// In scikit-learn's terms, l1 = alpha * l1_ratio and l2 = alpha * (1 - l1_ratio). Center X and y to fit an intercept.
#pragma once

#include "treadle/sci/solution.h"

namespace treadle::sci {

struct CoordinateDescentOptions {
  double l1 = 0;
  double l2 = 0;
  bool positive = false;          // keeps w at 0 or above
  std::vector<double> start;      // empty for zeros
  double tolerance = 1e-4;        // on the duality gap over |y|^2 / rows, as in scikit-learn
  int64_t max_iterations = 1000;  // sweeps over the features that move
  bool must_converge = true;
};

/// `columns` is X transposed, [features, rows]. A sweep costs rows * features.
Solution coordinate_descent(std::span<const double> columns, std::span<const double> y, int64_t features,
                            const CoordinateDescentOptions& options);

/// All that the problem needs of X and y. A sweep costs at most features^2, so this suits many rows.
struct GramProblem {
  std::span<const double> gram;          // X'X, [features, features], both triangles
  std::span<const double> correlations;  // X'y
  double target_square = 0;              // y'y
  int64_t rows = 0;
};

Solution coordinate_descent(const GramProblem& problem, const CoordinateDescentOptions& options);

}  // namespace treadle::sci
