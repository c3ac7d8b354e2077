#include "treadle/ml/linear/logistic_regression.h"

#include <cmath>
#include <limits>

#include "treadle/base/format.h"
#include "treadle/ml/chunks.h"
#include "treadle/ml/factor.h"
#include "treadle/ml/linear/cross_entropy.h"
#include "treadle/ml/moments.h"
#include "treadle/ml/statistics.h"
#include "treadle/sci/lbfgs.h"

namespace treadle::ml {
namespace {

/// The penalized mean loss, in variables for which the columns look standardized: the minimum is the same, and L-BFGS
/// finds it in far fewer steps. They are the scaled weights, and then the offsets at the mean row. With an L1 penalty
/// each weight is the difference of two variables that are not negative, which makes the penalty smooth.
class Problem {
 public:
  Problem(const Moments& moments, int64_t scores, bool fit_intercept, double l1, double l2)
      : weights_(scores * moments.means.size()),
        parts_(l1 > 0 ? 2 : 1),
        offsets_(fit_intercept ? scores : 0),
        l1_(l1),
        l2_(l2),
        center_(moments.means) {
    for (size_t j = 0; j < center_.size(); ++j) {
      const double square = moments.variances[j] + (fit_intercept ? 0 : center_[j] * center_[j]);
      // The loss curves at most a quarter as much as the squared error does.
      scales_.push_back(is_rounding(std::sqrt(square), center_[j]) ? 0 : 1 / std::sqrt(square + 4 * l2));
      if (!fit_intercept) center_[j] = 0;
    }
  }

  size_t size() const { return parts_ * weights_ + offsets_; }

  std::vector<double> lower_bounds() const {
    if (parts_ == 1) return {};
    std::vector<double> bounds(parts_ * weights_);
    bounds.resize(size(), -std::numeric_limits<double>::infinity());
    return bounds;
  }

  std::vector<double> weights_at(std::span<const double> point) const {
    std::vector<double> weights(weights_);
    for (size_t i = 0; i < weights_; ++i) weights[i] = scale(i) * (point[i] - (parts_ == 2 ? point[weights_ + i] : 0));
    return weights;
  }

  std::vector<double> offsets_at(std::span<const double> point) const {
    std::vector<double> offsets = offsets_for_center(weights_at(point), center_);
    for (size_t k = 0; k < offsets_; ++k) offsets[k] += point[parts_ * weights_ + k];
    return offsets;
  }

  double evaluate(const CrossEntropyLoss& loss, std::span<const double> point, std::span<double> gradient) const {
    const std::vector<double> weights = weights_at(point);
    const CrossEntropyLoss::Result result = loss.at(weights, offsets_at(point));
    double value = result.value;
    for (size_t i = 0; i < weights_; ++i) {
      const double through_offset = center_[i % center_.size()] * result.offset_slopes[i / center_.size()];
      const double slope = result.weight_slopes[i] - through_offset + l2_ * weights[i];
      value += l2_ / 2 * weights[i] * weights[i];
      gradient[i] = scale(i) * (l1_ + slope);
      if (parts_ == 1) continue;
      value += l1_ * scale(i) * (point[i] + point[weights_ + i]);
      gradient[weights_ + i] = scale(i) * (l1_ - slope);
    }
    std::copy_n(result.offset_slopes.begin(), offsets_, gradient.last(offsets_).begin());
    return value;
  }

 private:
  double scale(size_t weight) const { return scales_[weight % scales_.size()]; }

  size_t weights_;
  size_t parts_;
  size_t offsets_;
  double l1_;
  double l2_;
  std::vector<double> center_;
  std::vector<double> scales_;  // 0 for a constant column, which the intercept replaces
};

/// What one row of each class counts for in the mean loss.
std::vector<double> row_weights(const Examples& examples, size_t classes, const ClassWeight& weighting) {
  std::vector<double> weights = class_weights(weighting, examples.labels, classes);
  for (double& weight : weights) weight /= static_cast<double>(examples.x.rows());
  return weights;
}

}  // namespace

std::unique_ptr<Estimator> LogisticRegression::unfitted_copy() const {
  LogisticRegressionOptions options = options_;
  options.training = training_;
  return std::make_unique<LogisticRegression>(options);
}

void LogisticRegression::bind_options(OptionList& list) {
  list.add("C", options_.c, Range::above(0));
  bind_penalty(list, options_.penalty, options_.l1_ratio);
  list.add("fit_intercept", options_.fit_intercept);
  add_class_weight(list, options_.class_weight);
  list.add("max_iter", options_.max_iterations, Range::at_least(1));
  list.add("tol", options_.tolerance, Range::at_least(0));
}

void LogisticRegression::learn(const Examples& examples, ThreadPool& pool) {
  if (training_) {
    const bool penalized = options_.c != 1 || options_.l1_ratio || options_.penalty > Penalty::none;
    if (penalized || options_.class_weight != ClassWeight(ClassWeightRule::none)) {
      fail(ErrorKind::invalid_argument,
           "logistic: a Training takes no penalty or class_weight. Give it a regularizer or a loss.");
    }
    return descend(examples, options_.fit_intercept, pool);
  }
  const double share = l1_share(options_.penalty, options_.l1_ratio);
  const auto rows = static_cast<double>(examples.x.rows());
  const double strength = options_.penalty == Penalty::none ? 0 : 1 / (options_.c * rows);
  const Moments moments = column_moments(examples.x, pool, "logistic");
  const Problem problem(moments, scores(), options_.fit_intercept, strength * share, strength * (1 - share));
  const CrossEntropyLoss loss(examples, row_weights(examples, classes().size(), options_.class_weight), pool);
  const sci::Solution solution =
      sci::lbfgs([&](std::span<const double> point,
                     std::span<double> gradient) { return problem.evaluate(loss, point, gradient); },
                 std::vector<double>(problem.size()),
                 {.lower = problem.lower_bounds(),
                  .memory = 20,
                  .gradient_tolerance = options_.tolerance,
                  .value_tolerance = 64 * std::numeric_limits<double>::epsilon(),
                  .max_iterations = options_.max_iterations,
                  .must_converge = false});
  coefficients_ = problem.weights_at(solution.x);
  intercepts_ = problem.offsets_at(solution.x);
  variances_ = moments.variances;
  iterations_ = solution.iterations;
  if (scores() > 1) {  // adding one number to all changes no probability, so they are made to sum to 0
    const double mean = mean_of(intercepts_);
    for (double& intercept : intercepts_) intercept -= mean;
  }
  if (!solution.converged) {
    warn(formatted("logistic did not converge in {} iterations. Raise {}, or lower C.", iterations_,
                   iterations_ < options_.max_iterations ? "tol" : "max_iter"));
  }
}

std::vector<double> LogisticRegression::probabilities_of_rows(const Matrix& x, ThreadPool& pool) const {
  const std::vector<double> logits = scores_of(x, pool);
  const int64_t width = std::ssize(classes());
  std::vector<double> probabilities(x.rows() * width);
  for_chunks(pool, x.rows(), 1024, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const std::span own(&probabilities[row * width], width);
      std::copy_n(&logits[row * scores()], scores(), own.last(scores()).begin());
      softmax_in_place(own);
    }
  });
  return probabilities;
}

}  // namespace treadle::ml
