#pragma once

#include "treadle/ml/estimator.h"

namespace treadle::ml {

/// Ignores `x`, and predicts the commonest class or the mean: the score that a model has to beat.
class Baseline final : public Estimator {
 public:
  explicit Baseline(Task task);

  Traits traits() const override {
    return {.name = "baseline", .task = task_, .takes_missing = true, .has_probabilities = task_ == Task::classify};
  }

 private:
  std::unique_ptr<Estimator> unfitted_copy() const override { return std::make_unique<Baseline>(task_); }
  void bind_options(OptionList& /*list*/) override {}
  void learn(const Examples& examples, ThreadPool& pool) override;
  void save_learned(State& state) const override;
  void load_learned(const State& state) override;
  std::vector<double> predict_rows(const Matrix& x, ThreadPool& pool) const override;
  std::vector<double> probabilities_of_rows(const Matrix& x, ThreadPool& pool) const override;

  Task task_;
  std::vector<double> answer_;  // each class's share, or the mean alone
};

}  // namespace treadle::ml
