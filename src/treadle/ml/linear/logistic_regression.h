#pragma once

#include "treadle/ml/linear/linear_model.h"
#include "treadle/ml/supervised.h"

namespace treadle::ml {

/// It minimizes c times the summed cross-entropy, plus l1_ratio sum(|w|) + (1 - l1_ratio) |w|² / 2.
struct LogisticRegressionOptions {
  double c = 1;
  Penalty penalty = Penalty::automatic;
  std::optional<double> l1_ratio;  // 0, or 0.5 for the elastic net
  bool fit_intercept = true;
  ClassWeight class_weight = ClassWeightRule::none;
  int max_iterations = 100;
  double tolerance = 1e-4;           // on the gradient of the mean loss, as if the columns were standardized
  std::optional<Training> training;  // in place of all the above but `fit_intercept`
};

/// Multinomial, by L-BFGS.
class LogisticRegression final : public LinearModel {
 public:
  explicit LogisticRegression(const LogisticRegressionOptions& options = {})
      : LinearModel(options.training), options_(options) {}

  Traits traits() const override {
    return {.name = "logistic",
            .task = Task::classify,
            .has_probabilities = true,
            .needs_two_classes = true,
            .wants_scaling = true};
  }

 private:
  std::unique_ptr<Estimator> unfitted_copy() const override;
  void bind_options(OptionList& list) override;
  void learn(const Examples& examples, ThreadPool& pool) override;
  std::vector<double> probabilities_of_rows(const Matrix& x, ThreadPool& pool) const override;

  LogisticRegressionOptions options_;
};

}  // namespace treadle::ml
