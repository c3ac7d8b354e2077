#pragma once

#include <span>
#include <vector>

#include "treadle/ml/estimator.h"

namespace treadle::ml {

/// A linear classifier's loss on its training rows, with the gradient from the same pass.
class CrossEntropyLoss {
 public:
  struct Result {
    double value = 0;
    std::vector<double> weight_slopes;
    std::vector<double> offset_slopes;
  };

  /// A row counts by the weight of its class.
  CrossEntropyLoss(const Examples& examples, std::vector<double> class_weights, ThreadPool& pool);

  /// `weights` is [scores, columns], with one score for two classes.
  Result at(std::span<const double> weights, std::span<const double> offsets) const;

 private:
  const Examples& examples_;
  std::vector<double> class_weights_;
  std::vector<double> signed_weights_;  // for two classes, as `Routines::binary_loss` takes them
  ThreadPool& pool_;
};

}  // namespace treadle::ml
