#pragma once

#include <optional>

#include "treadle/ml/estimator.h"
#include "treadle/ml/linear/training.h"

namespace treadle::ml {

/// `automatic` follows the other options: `l1_ratio` is the share of the L1 penalty, and the rest is L2.
enum class Penalty { automatic, none, l2, l1, elastic_net };

/// Scores that are linear in x: one for a regressor or for two classes, and otherwise one for each class. A column's
/// importance is its standard deviation times the size of its coefficients.
class LinearModel : public Estimator {
 public:
  /// [scores, features]
  const std::vector<double>& coefficients() const { return coefficients_; }
  const std::vector<double>& intercepts() const { return intercepts_; }
  /// Of an iterative solver, and otherwise 0.
  int64_t iterations() const { return iterations_; }
  /// f64 [rows, scores]
  Tensor decision_function(const Tensor& x) const;

 protected:
  explicit LinearModel(std::optional<Training> training) : training_(std::move(training)) {}

  int64_t scores() const { return classes().size() > 2 ? std::ssize(classes()) : 1; }
  /// [rows, scores]
  std::vector<double> scores_of(const Matrix& x, ThreadPool& pool) const;
  /// Learns by `training_`.
  void descend(const Examples& examples, bool fit_intercept, ThreadPool& pool);
  void bind_penalty(OptionList& list, Penalty& penalty, std::optional<double>& l1_ratio);
  /// The L1 penalty's share. Options that contradict each other are an error.
  double l1_share(Penalty penalty, std::optional<double> l1_ratio) const;

  std::optional<Training> training_;
  std::vector<double> coefficients_;
  std::vector<double> intercepts_;
  std::vector<double> variances_;  // of the training columns
  int64_t iterations_ = 0;

 private:
  void save_learned(State& state) const override;
  void load_learned(const State& state) override;
  std::vector<double> importances() const override;
};

}  // namespace treadle::ml
