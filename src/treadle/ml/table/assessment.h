// How well an estimator does on rows that it has not seen.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "treadle/ml/metrics.h"
#include "treadle/ml/pipeline.h"

namespace treadle::ml {

/// Of the truth less the prediction.
struct Residuals {
  double mean = 0;
  double mean_absolute = 0;
  double root_mean_square = 0;
  std::vector<double> quartiles;                 // the least, three quartiles, the greatest
  std::vector<std::pair<double, double>> pairs;  // truth and prediction, of at most 1,000 rows
};

struct Assessment {
  std::string metric;          // "accuracy", "R²", "silhouette" or "explained variance"
  std::vector<double> scores;  // for each fold
  double score = 0;            // their mean
  int64_t held_out = 0;        // rows, over all folds
  std::string baseline;        // what the trivial model does
  double baseline_score = 0;

  std::optional<ConfusionMatrix> confusion;
  std::optional<Residuals> residuals;
  std::string importance_method;
  std::vector<double> importances;  // for each group; empty where there are none
};

struct AssessmentOptions {
  int folds = 0;  // 0 holds a fifth of the rows out once
  uint64_t seed = 0;
  std::vector<std::vector<int64_t>> groups;  // the columns of `x` that each importance is for
};

/// Fits clones of `pipeline`. `y` is undefined for a task without targets.
Assessment assess(const Pipeline& pipeline, const Tensor& x, const Tensor& y, const AssessmentOptions& options);

}  // namespace treadle::ml
