#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

enum class Activation { silu, gelu, gelu_tanh, relu, sigmoid };

/// function(x), times `up` where that is defined. Both are f32, of one shape.
/// Op "activation": inputs (x, up), attributes Activation.
Tensor activate(const Tensor& x, Activation function, const Tensor& up = {});

}  // namespace treadle
