#pragma once

#include "treadle/ml/estimator.h"

namespace treadle::ml {

struct NaiveBayesOptions {
  std::vector<double> priors;   // for each class; by default its share of the rows
  double var_smoothing = 1e-9;  // this much of the largest column's variance is added to every variance
};

/// Takes each column to be normal and independent of the others within a class.
class GaussianNaiveBayes final : public Estimator {
 public:
  explicit GaussianNaiveBayes(NaiveBayesOptions options = {}) : options_(std::move(options)) {}

  Traits traits() const override { return {.name = "naive-bayes", .task = Task::classify, .has_probabilities = true}; }
  /// [classes, features], both.
  const std::vector<double>& means() const { return means_; }
  const std::vector<double>& variances() const { return variances_; }
  const std::vector<double>& priors() const { return priors_; }

 private:
  std::unique_ptr<Estimator> unfitted_copy() const override { return std::make_unique<GaussianNaiveBayes>(options_); }
  void bind_options(OptionList& list) override;
  void learn(const Examples& examples, ThreadPool& pool) override;
  void save_learned(State& state) const override;
  void load_learned(const State& state) override;
  std::vector<double> probabilities_of_rows(const Matrix& x, ThreadPool& pool) const override;

  NaiveBayesOptions options_;
  std::vector<double> means_;
  std::vector<double> variances_;
  std::vector<double> priors_;
};

}  // namespace treadle::ml
