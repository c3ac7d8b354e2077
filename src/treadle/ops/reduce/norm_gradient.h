#pragma once

#include <vector>

#include "treadle/ops/reduce/norm.h"

namespace treadle {

struct NormGradientAttributes {
  NormAttributes norm;
  bool parameters = false;  // whether the weight's and the bias's gradients are wanted
};

/// The gradient of a norm's x, given that of its result; then, if they are wanted, those of its weight and its bias.
/// Op "norm_gradient": inputs (x, weight, gradient).
std::vector<Tensor> norm_gradient(const Tensor& x, const Tensor& weight, const Tensor& gradient,
                                  const NormGradientAttributes& attributes);

}  // namespace treadle
