// The model's raw scores on some rows, and the loss that they leave.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "treadle/ml/boosting/histogram.h"
#include "treadle/ml/estimator.h"

namespace treadle::ml {

/// What a 1 in a `Gradient` stands for.
struct GradientUnits {
  double slope;
  double curvature;
};

/// Half the squared error, the logistic loss for two classes, or the multinomial one for more.
class Scores {
 public:
  /// `weights` has one for each class, and none for a regression.
  Scores(const Examples& examples, std::span<const uint32_t> rows, const std::vector<double>& weights);

  /// One, or one for each class of more than two.
  static int64_t outputs_for(int64_t classes) { return classes > 2 ? classes : 1; }

  /// [outputs]: the constant scores with the least loss.
  std::vector<double> best_constants() const;
  void start_from(const std::vector<double>& constants);
  /// [rows]
  double* of(int64_t output) { return &scores_[output * stride_]; }

  double mean_loss(ThreadPool& pool) const;

  GradientUnits update_gradients(ThreadPool& pool);
  /// [rows]
  const Gradient* gradients(int64_t output) const { return &gradients_[output * stride_]; }

 private:
  double weight(int64_t row) const { return weights_.empty() ? 1 : weights_[row]; }
  double loss(int64_t row, std::vector<double>& room) const;
  LossRows rows_between(int64_t begin, int64_t end, double scale);
  GradientUnits update_residuals(ThreadPool& pool);

  int64_t classes_;
  int64_t outputs_;
  int64_t rows_;
  int64_t stride_;               // the rows, padded to whole vectors
  double heaviest_ = 1;          // of the weights
  std::vector<double> weights_;  // [stride], or none if all are 1
  LargeArray<double> targets_;   // [stride], values or the numbers of classes
  LargeArray<double> scores_;    // [outputs, stride]
  LargeArray<Gradient> gradients_;
};

}  // namespace treadle::ml
