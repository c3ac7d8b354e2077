#include "treadle/nn/linear.h"

#include "treadle/base/format.h"
#include "treadle/nn/batch.h"
#include "treadle/nn/beside.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/linalg/linear.h"

namespace treadle {

Linear::Linear(const Weights& weights, const LinearOptions& options) {
  const WeightRequest matrix = {.name = "weight",
                                .shape = {options.out, options.in},
                                .use = WeightUse::matrix,
                                .rows = options.rows,
                                .mobility = options.mobility};
  const OrderedMatrix loaded = options.adaptable ? weights.load_ordered(matrix) : OrderedMatrix{weights.load(matrix)};
  weight_ = loaded.weight;
  columns_ = loaded.columns;
  if (options.adaptable) adapters_ = weights.adapt(matrix, weight_);
  if (options.bias) {
    bias_ = weights.load({.name = "bias",
                          .shape = {options.out},
                          .initial = Initial::zeros,
                          .rows = options.rows,
                          .mobility = options.mobility});
  }
}

Tensor Linear::ordered(const Tensor& x) const {
  return columns_.defined() ? take_along(x, columns_.broadcast_to({x.size(0), columns_.size(1)})) : x;
}

Tensor Linear::operator()(const Tensor& x, const Batch& batch) const {
  if (adapters_.empty()) return (*this)(x);
  return beside(weight_, x, [&](const Tensor& there) {
    const Tensor y = linear(ordered(there), weight_, bias_);
    if (!batch.adapters.defined()) return add_low_rank(y, there, adapters_[0]);
    const bool is_near = &batch.adapters.backend() == &there.backend();
    return add_low_rank(y, there, adapters_, is_near ? batch.adapters : transfer(batch.adapters, there.backend()));
  });
}

Tensor Linear::operator()(const Tensor& x) const {
  if (!adapters_.empty()) {
    fail(ErrorKind::unsupported, "A linear layer has an adapter, but its model calls it without the batch.");
  }
  return beside(weight_, x, [this](const Tensor& there) { return linear(ordered(there), weight_, bias_); });
}

}  // namespace treadle
