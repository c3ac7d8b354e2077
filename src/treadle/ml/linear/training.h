// The middle tier: a linear model that is trained with the caller's own loss, regularizer and optimizer.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "treadle/optim/loss.h"
#include "treadle/optim/optimizer.h"
#include "treadle/optim/regularizer.h"

namespace treadle::ml {

using OptimizerFactory = std::function<std::unique_ptr<optim::Optimizer>(std::vector<optim::Parameter> parameters)>;

/// optimizer_of<optim::AdamW>(optim::AdamWOptions{.learning_rate = 0.01})
template <class Kind, class Options>
OptimizerFactory optimizer_of(Options options) {
  return [options](std::vector<optim::Parameter> parameters) {
    return std::make_unique<Kind>(std::move(parameters), options);
  };
}

/// Steps from zeros through shuffled batches, in f32, down the mean loss plus the penalty on the coefficients.
struct Training {
  OptimizerFactory optimizer;
  /// Of values [rows] and targets [rows], by default their squared error; or of logits [rows, classes] and i32 classes
  /// [rows], by default their cross-entropy.
  std::shared_ptr<const optim::Loss> loss;
  std::shared_ptr<const optim::Regularizer> regularizer;  // may be null
  int epochs = 100;
  int64_t batch_rows = 256;
  uint64_t seed = 0;
};

}  // namespace treadle::ml
