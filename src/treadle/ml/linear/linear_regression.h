#pragma once

#include "treadle/ml/linear/linear_model.h"

namespace treadle::ml {

/// The penalties are scikit-learn's. Ridge minimizes |y - x w|² + alpha |w|², and the others minimize
///
///   |y - x w|² / (2 rows) + alpha l1_ratio sum(|w|) + alpha (1 - l1_ratio) |w|² / 2
struct LinearRegressionOptions {
  Penalty penalty = Penalty::automatic;  // then `alpha` alone gives ridge, and `l1_ratio` gives the elastic net
  std::optional<double> alpha;           // 1 where there is a penalty
  std::optional<double> l1_ratio;
  bool fit_intercept = true;
  bool positive = false;  // keeps the coefficients at 0 or above
  int max_iterations = 1000;
  /// Of coordinate descent, by default 1e-4. A direct solution takes singular values up to this share of the greatest
  /// for 0, by default 1e-6.
  std::optional<double> tolerance;
  std::optional<Training> training;  // in place of all the above but `fit_intercept`
};

/// Least squares. Where several solutions fit equally, it takes the shortest.
class LinearRegression : public LinearModel {
 public:
  explicit LinearRegression(const LinearRegressionOptions& options = {})
      : LinearRegression("linear", Penalty::automatic, options) {}

  Traits traits() const override {
    return {.name = name_, .task = Task::regress, .wants_scaling = chosen_penalty() != Penalty::none};
  }

 protected:
  /// `penalty` stands in for `automatic`.
  LinearRegression(std::string name, Penalty penalty, const LinearRegressionOptions& options);

 private:
  std::unique_ptr<Estimator> unfitted_copy() const override;
  void bind_options(OptionList& list) override;
  void learn(const Examples& examples, ThreadPool& pool) override;
  std::vector<double> predict_rows(const Matrix& x, ThreadPool& pool) const override { return scores_of(x, pool); }

  Penalty chosen_penalty() const;

  std::string name_;
  LinearRegressionOptions options_;
};

class Ridge final : public LinearRegression {
 public:
  explicit Ridge(const LinearRegressionOptions& options = {}) : LinearRegression("ridge", Penalty::l2, options) {}
};

class Lasso final : public LinearRegression {
 public:
  explicit Lasso(const LinearRegressionOptions& options = {}) : LinearRegression("lasso", Penalty::l1, options) {}
};

class ElasticNet final : public LinearRegression {
 public:
  explicit ElasticNet(const LinearRegressionOptions& options = {})
      : LinearRegression("elastic-net", Penalty::elastic_net, options) {}
};

}  // namespace treadle::ml
