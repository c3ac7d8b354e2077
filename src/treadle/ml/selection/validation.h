// Judging estimators on rows that they have not seen.
#pragma once

#include <functional>

#include "treadle/ml/estimator.h"
#include "treadle/ml/selection/splits.h"

namespace treadle::ml {

/// Higher is better. An empty one is the estimator's own `score`.
using Scorer = std::function<double(const Estimator& estimator, const Tensor& x, const Tensor& y)>;

/// By scikit-learn's name, such as "f1_macro" or "neg_mean_squared_error". An error lists them.
Scorer make_scorer(std::string_view name);

struct ValidationOptions {
  int folds = 5;  // stratified for a classifier
  bool shuffle = false;
  uint64_t seed = 0;
  std::vector<Split> splits;  // in place of those three
  Scorer scorer;
};

struct Validation {
  std::vector<double> scores;  // for each fold
  double mean = 0;
  double deviation = 0;
  std::vector<std::string> warnings;  // each one once
};

/// Fits a clone on each fold's training rows, and scores it on the others.
Validation cross_validate(const Estimator& estimator, const Tensor& x, const Tensor& y,
                          const ValidationOptions& options = {});

/// f64 [rows]: each row's prediction by the fold that held it out, which exactly one must do.
Tensor cross_validated_predictions(const Estimator& estimator, const Tensor& x, const Tensor& y,
                                   const ValidationOptions& options = {});

/// Options and the values to try, as in {{"C", {"0.1", "1", "10"}}}.
using Grid = std::vector<std::pair<std::string, std::vector<std::string>>>;

struct GridSearch {
  struct Candidate {
    Settings settings;
    Validation validation;
  };

  std::vector<Candidate> candidates;  // the grid's last option varies fastest
  size_t best = 0;                    // the highest mean, the first among equals
  std::unique_ptr<Estimator> model;   // with those settings, fitted on all rows
};

/// Cross-validates every combination on the same folds. A bad name or value is an error before anything is fitted.
GridSearch grid_search(const Estimator& estimator, const Grid& grid, const Tensor& x, const Tensor& y,
                       const ValidationOptions& options = {});

struct PermutationOptions {
  int repeats = 5;
  uint64_t seed = 0;
  std::vector<std::vector<int64_t>> groups;  // columns that move together, as one-hot ones must; by default each alone
  Scorer scorer;
};

/// For each column or group: how far the score falls when its rows are shuffled.
struct Importance {
  std::vector<double> means;
  std::vector<double> deviations;
};

Importance permutation_importance(const Estimator& fitted, const Tensor& x, const Tensor& y,
                                  const PermutationOptions& options = {});

}  // namespace treadle::ml
