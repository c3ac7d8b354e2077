#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

enum class Unary { exp, log, sqrt, tanh, erf, sin, cos };

/// A function of each value. Integers give f64.
/// Each is an op of its own name: inputs (x), attributes Unary.
Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);

}  // namespace treadle
