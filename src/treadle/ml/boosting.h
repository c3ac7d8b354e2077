#pragma once

#include <optional>

#include "treadle/ml/supervised.h"
#include "treadle/ml/trees/tree.h"

namespace treadle::ml {

/// `automatic` is on for more than 10,000 rows.
enum class EarlyStopping { automatic, on, off };

struct BoostingOptions {
  double learning_rate = 0.1;
  int max_iterations = 100;
  std::optional<int> max_leaf_nodes = 31;
  std::optional<int> max_depth;
  int min_samples_leaf = 20;
  double l2_regularization = 0;
  double max_features = 1;  // the fraction that each node tries
  int max_bins = 255;
  EarlyStopping early_stopping = EarlyStopping::automatic;
  double validation_fraction = 0.1;  // of the rows, held out to decide when to stop
  int patience = 10;                 // iterations within which their loss must fall by `tolerance`
  double tolerance = 1e-7;
  ClassWeight class_weight = ClassWeightRule::none;
  uint64_t seed = 0;
};

/// Gradient boosting of trees on binned features, for the log loss or the squared error. It takes missing values.
class GradientBoosting : public Estimator {
 public:
  using Options = BoostingOptions;

  explicit GradientBoosting(Task task, const Options& options = {}) : task_(supervised(task)), options_(options) {}

  Traits traits() const override {
    const bool classifies = task_ == Task::classify;
    return {.name = "boosting",
            .task = task_,
            .takes_missing = true,
            .has_probabilities = classifies,
            .needs_two_classes = classifies};
  }

  /// How many it ran. Each adds a tree, or one for each class of more than two.
  int64_t iterations() const;

 private:
  std::unique_ptr<Estimator> unfitted_copy() const override {
    return std::make_unique<GradientBoosting>(task_, options_);
  }
  void bind_options(OptionList& list) override;
  void learn(const Examples& examples, ThreadPool& pool) override;
  void save_learned(State& state) const override;
  void load_learned(const State& state) override;
  std::vector<double> predict_rows(const Matrix& x, ThreadPool& pool) const override;
  std::vector<double> probabilities_of_rows(const Matrix& x, ThreadPool& pool) const override;
  std::vector<double> importances() const override { return ensemble_.importances; }

  /// [rows, outputs]
  std::vector<double> raw_scores(const Matrix& x, ThreadPool& pool) const;

  Task task_;
  Options options_;
  std::vector<double> constants_;  // [outputs], the scores before any tree
  Ensemble ensemble_;
};

using HistGradientBoostingClassifier = ForTask<GradientBoosting, Task::classify>;
using HistGradientBoostingRegressor = ForTask<GradientBoosting, Task::regress>;

}  // namespace treadle::ml
