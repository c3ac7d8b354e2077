#include "treadle/nn/linear.h"

#include "treadle/nn/beside.h"
#include "treadle/ops/linalg/linear.h"

namespace treadle {

Linear::Linear(const Weights& weights, const LinearOptions& options) {
  weight_ = weights.load({.name = "weight",
                          .shape = {options.out, options.in},
                          .use = WeightUse::matrix,
                          .rows = options.rows,
                          .mobility = options.mobility});
  if (options.bias) {
    bias_ = weights.load({.name = "bias",
                          .shape = {options.out},
                          .initial = Initial::zeros,
                          .rows = options.rows,
                          .mobility = options.mobility});
  }
}

Tensor Linear::operator()(const Tensor& x) const {
  return beside(weight_, x, [this](const Tensor& there) { return linear(there, weight_, bias_); });
}

}  // namespace treadle
