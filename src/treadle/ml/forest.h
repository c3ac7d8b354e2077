// Decision trees, alone and in forests. Both take missing values.
#pragma once

#include <optional>
#include <variant>

#include "treadle/ml/supervised.h"
#include "treadle/ml/trees/tree.h"

namespace treadle::ml {

/// For classes. A regression minimizes the squared error.
enum class Criterion { gini, entropy, log_loss };

enum class PortionRule { all, sqrt, log2 };
/// Some of the rows or columns: by a rule, as a count, or as a fraction.
using Portion = std::variant<PortionRule, int64_t, double>;

struct TreeOptions {
  Criterion criterion = Criterion::gini;
  std::optional<int> max_depth;
  int min_samples_split = 2;
  int min_samples_leaf = 1;
  double min_weight_fraction_leaf = 0;
  std::optional<Portion> max_features;  // tried at each node; all, or their square root in a forest that classifies
  std::optional<int> max_leaf_nodes;    // the best splits are taken first
  double min_impurity_decrease = 0;
  ClassWeight class_weight = ClassWeightRule::none;
  uint64_t seed = 0;  // also decides between equally good splits
};

struct ForestOptions {
  int trees = 100;
  TreeOptions tree;  // its seed is not used
  bool bootstrap = true;
  Portion max_samples = PortionRule::all;  // drawn for each tree
  uint64_t seed = 0;
};

/// The mean of some trees' leaves.
class AveragedTrees : public Estimator {
 public:
  const std::vector<Tree>& trees() const { return ensemble_.trees; }

 protected:
  AveragedTrees(Task task, const ForestOptions& options, PortionRule usual_features);

  void bind_tree_options(OptionList& list);

  Task task_;
  ForestOptions options_;

 private:
  void learn(const Examples& examples, ThreadPool& pool) override;
  void save_learned(State& state) const override { ensemble_.save(state); }
  void load_learned(const State& state) override;
  std::vector<double> predict_rows(const Matrix& x, ThreadPool& pool) const override;
  std::vector<double> probabilities_of_rows(const Matrix& x, ThreadPool& pool) const override;
  std::vector<double> importances() const override { return ensemble_.importances; }

  Ensemble ensemble_;
};

class DecisionTree : public AveragedTrees {
 public:
  using Options = TreeOptions;

  explicit DecisionTree(Task task, const Options& options = {});

  Traits traits() const override {
    return {.name = "tree", .task = task_, .takes_missing = true, .has_probabilities = task_ == Task::classify};
  }

 private:
  std::unique_ptr<Estimator> unfitted_copy() const override;
  void bind_options(OptionList& list) override { bind_tree_options(list); }
};

class RandomForest : public AveragedTrees {
 public:
  using Options = ForestOptions;

  explicit RandomForest(Task task, const Options& options = {});

  Traits traits() const override {
    return {.name = "forest", .task = task_, .takes_missing = true, .has_probabilities = task_ == Task::classify};
  }

 private:
  std::unique_ptr<Estimator> unfitted_copy() const override { return std::make_unique<RandomForest>(task_, options_); }
  void bind_options(OptionList& list) override;
};

using DecisionTreeClassifier = ForTask<DecisionTree, Task::classify>;
using DecisionTreeRegressor = ForTask<DecisionTree, Task::regress>;
using RandomForestClassifier = ForTask<RandomForest, Task::classify>;
using RandomForestRegressor = ForTask<RandomForest, Task::regress>;

}  // namespace treadle::ml
