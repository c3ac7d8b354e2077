#pragma once

#include <vector>

#include "treadle/ops/elementwise/activation.h"

namespace treadle {

/// The gradient of `activate`'s x, given that of its result, and then that of `up` where it is defined.
/// Op "activation_gradient": inputs (x, optional up, gradient), attributes Activation.
std::vector<Tensor> activation_gradient(const Tensor& x, Activation function, const Tensor& up, const Tensor& gradient);

}  // namespace treadle
