#pragma once

#include "treadle/nn/linear.h"

namespace treadle {

/// Its weight is `weight` [rows, width].
class Embedding {
 public:
  Embedding(const Weights& weights, int64_t rows, int64_t width);
  /// Shares the weight of an output layer.
  explicit Embedding(const Linear& tied) : table_(tied.weight()) {}

  /// i32 [count] to [count, width].
  Tensor operator()(const Tensor& ids) const;

 private:
  Tensor table_;
};

}  // namespace treadle
