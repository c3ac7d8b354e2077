#include "treadle/ml/linear/linear_regression.h"

#include "treadle/base/format.h"
#include "treadle/ml/linear/least_squares.h"
#include "treadle/ml/statistics.h"

namespace treadle::ml {

LinearRegression::LinearRegression(std::string name, Penalty penalty, const LinearRegressionOptions& options)
    : LinearModel(options.training), name_(std::move(name)), options_(options) {
  if (options_.penalty == Penalty::automatic) options_.penalty = penalty;
}

std::unique_ptr<Estimator> LinearRegression::unfitted_copy() const {
  LinearRegressionOptions options = options_;
  options.training = training_;
  if (name_ == "ridge") return std::make_unique<Ridge>(options);
  if (name_ == "lasso") return std::make_unique<Lasso>(options);
  if (name_ == "elastic-net") return std::make_unique<ElasticNet>(options);
  return std::make_unique<LinearRegression>(options);
}

void LinearRegression::bind_options(OptionList& list) {
  bind_penalty(list, options_.penalty, options_.l1_ratio);
  list.add("alpha", options_.alpha, Range::at_least(0), "auto");
  list.add("fit_intercept", options_.fit_intercept);
  list.add("positive", options_.positive);
  list.add("max_iter", options_.max_iterations, Range::at_least(1));
  list.add("tol", options_.tolerance, Range::at_least(0), "auto");
}

Penalty LinearRegression::chosen_penalty() const {
  if (options_.penalty != Penalty::automatic) return options_.penalty;
  if (options_.l1_ratio) return Penalty::elastic_net;
  return options_.alpha ? Penalty::l2 : Penalty::none;
}

void LinearRegression::learn(const Examples& examples, ThreadPool& pool) {
  const Penalty penalty = chosen_penalty();
  if (training_) {
    if (penalty != Penalty::none || options_.positive) {
      fail(ErrorKind::invalid_argument, "{}: a Training takes no penalty or `positive`. Give it a regularizer.", name_);
    }
    return descend(examples, options_.fit_intercept, pool);
  }
  const double share = l1_share(penalty, options_.l1_ratio);
  const double alpha = options_.alpha.value_or(penalty == Penalty::none ? 0 : 1);
  if (penalty == Penalty::none && alpha > 0) {
    fail(ErrorKind::invalid_argument, "{}: alpha is {}, but the penalty is none. Set only one of them.", name_, alpha);
  }
  const LeastSquares problem(examples, options_.fit_intercept, pool, name_);
  const auto rows = static_cast<double>(examples.x.rows());
  const double strength = penalty == Penalty::l2 ? alpha / rows : alpha;
  iterations_ = 0;
  if (share * alpha == 0 && !options_.positive) {
    coefficients_ = problem.solve(strength * rows, options_.tolerance.value_or(1e-6));
  } else {
    sci::Solution solution = problem.descend({.l1 = strength * share,
                                              .l2 = strength * (1 - share),
                                              .positive = options_.positive,
                                              .tolerance = options_.tolerance.value_or(1e-4),
                                              .max_iterations = options_.max_iterations,
                                              .must_converge = false});
    coefficients_ = std::move(solution.x);
    iterations_ = solution.iterations;
    if (!solution.converged) {
      warn(
          formatted("{} did not converge in {} iterations. Raise max_iter, or scale the columns.", name_, iterations_));
    }
  }
  intercepts_ = {problem.intercept_for(coefficients_)};
  variances_ = problem.variances();
  require_finite(intercepts_, name_);
}

}  // namespace treadle::ml
