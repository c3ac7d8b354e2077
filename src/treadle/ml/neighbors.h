#pragma once

#include <memory>

#include "treadle/ml/supervised.h"

namespace treadle::ml {

enum class NeighborWeights { uniform, distance };
/// `automatic` takes the tree for up to 12 columns. Both find the same neighbours.
enum class NeighborSearch { automatic, kd_tree, brute };
enum class NeighborMetric { minkowski, euclidean, manhattan, chebyshev };

struct NeighborsOptions {
  int neighbors = 5;
  NeighborWeights weights = NeighborWeights::uniform;
  NeighborSearch algorithm = NeighborSearch::automatic;
  int leaf_size = 30;
  NeighborMetric metric = NeighborMetric::minkowski;
  int p = 2;  // Minkowski's power, 1 or 2
};

/// The vote or the mean of the nearest training rows. Among rows equally far, the earlier ones count.
class KNeighbors : public Estimator {
 public:
  using Options = NeighborsOptions;

  explicit KNeighbors(Task task, const Options& options = {}) : task_(supervised(task)), options_(options) {}

  Traits traits() const override {
    return {.name = "knn", .task = task_, .has_probabilities = task_ == Task::classify, .wants_scaling = true};
  }

 private:
  struct Index;

  std::unique_ptr<Estimator> unfitted_copy() const override { return std::make_unique<KNeighbors>(task_, options_); }
  void bind_options(OptionList& list) override;
  void learn(const Examples& examples, ThreadPool& pool) override;
  void save_learned(State& state) const override;
  void load_learned(const State& state) override;
  std::vector<double> predict_rows(const Matrix& x, ThreadPool& pool) const override;
  std::vector<double> probabilities_of_rows(const Matrix& x, ThreadPool& pool) const override;

  void remember(const Matrix& x, std::vector<double> targets, ThreadPool& pool);

  Task task_;
  Options options_;
  std::shared_ptr<const Index> index_;
};

using KNeighborsClassifier = ForTask<KNeighbors, Task::classify>;
using KNeighborsRegressor = ForTask<KNeighbors, Task::regress>;

}  // namespace treadle::ml
