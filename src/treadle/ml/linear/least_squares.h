#pragma once

#include <vector>

#include "treadle/ml/estimator.h"
#include "treadle/ml/moments.h"
#include "treadle/sci/coordinate_descent.h"

namespace treadle::ml {

/// The squared error of x w against y, with both centered if there is an intercept. A tall table is read once, into its
/// Gram matrix; a wide one is copied.
class LeastSquares {
 public:
  LeastSquares(const Examples& examples, bool fit_intercept, ThreadPool& pool, std::string_view owner);

  const std::vector<double>& variances() const { return variances_; }
  double intercept_for(const std::vector<double>& weights) const;

  /// The shortest w with the least squared error plus alpha |w|². A direction whose singular value is at most `cutoff`
  /// times the greatest counts as absent; for a tall table, that is after scaling each column to length 1.
  std::vector<double> solve(double alpha, double cutoff) const;
  sci::Solution descend(const sci::CoordinateDescentOptions& options) const;

 private:
  bool is_wide() const { return x_.columns() > x_.rows(); }
  void summarize_tall(bool fit_intercept, std::string_view owner);
  std::vector<double> centered_y() const;
  std::vector<double> solve_wide(double alpha, double cutoff) const;

  const Matrix& x_;
  const std::vector<double>& y_;
  ThreadPool& pool_;
  std::vector<double> variances_;
  std::vector<double> center_;
  double y_center_ = 0;
  std::vector<double> gram_;  // this and the rest only for a tall table
  std::vector<double> correlations_;
  double target_square_ = 0;
};

}  // namespace treadle::ml
