#pragma once

#include <optional>

#include "treadle/nn/weights.h"

namespace treadle {

struct Batch;

struct LinearOptions {
  int64_t in = 0;
  int64_t out = 0;
  bool bias = false;
  std::optional<RowRange> rows;          // keeps these outputs alone, where a checkpoint fuses several layers
  Mobility mobility = Mobility::linear;  // `fixed` where `weight()` is used on the device of the input
  bool adaptable = true;  // false where `weight()` is used in place of the layer, or its rows are not the batch's
};

/// Its weights are `weight` [out, in], in any format, and `bias` [out]. Their source may add adapters.
class Linear {
 public:
  Linear(const Weights& weights, const LinearOptions& options);

  /// [tokens, in] to [tokens, out], each row through its adapter.
  Tensor operator()(const Tensor& x, const Batch& batch) const;
  /// For rows that are no batch's. A layer that has adapters refuses it.
  Tensor operator()(const Tensor& x) const;

  const Tensor& weight() const { return weight_; }
  /// x, on the weight's device, with the columns that `weight()` takes. Those of a layer that is not adaptable are x's.
  Tensor ordered(const Tensor& x) const;

 private:
  Tensor weight_;
  Tensor columns_;  // as in OrderedMatrix
  Tensor bias_;
  std::vector<LowRank> adapters_;
};

}  // namespace treadle
