#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// gradient (f32 [tokens, out]) times weight ([out, in], in any float or block format, repacked or not): the gradient
/// of a linear layer's input. Nothing is rounded, and a kernel expands only a small part of the weight at a time. Op
/// "linear_input_gradient": inputs (gradient, weight, optional `earlier`, f32 [tokens, in], which is added).
Tensor linear_input_gradient(const Tensor& gradient, const Tensor& weight, const Tensor& earlier = {});

}  // namespace treadle
