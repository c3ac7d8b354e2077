#pragma once

#include <optional>

#include "treadle/nn/weights.h"

namespace treadle {

struct LinearOptions {
  int64_t in = 0;
  int64_t out = 0;
  bool bias = false;
  std::optional<RowRange> rows;          // keeps these outputs alone, where a checkpoint fuses several layers
  Mobility mobility = Mobility::linear;  // `fixed` where `weight()` is used on the device of the input
};

/// Its weights are `weight` [out, in], in any format, and `bias` [out].
class Linear {
 public:
  Linear(const Weights& weights, const LinearOptions& options);

  /// [tokens, in] to [tokens, out].
  Tensor operator()(const Tensor& x) const;

  const Tensor& weight() const { return weight_; }

 private:
  Tensor weight_;
  Tensor bias_;
};

}  // namespace treadle
