#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// exp(x) over its sum along the last dimension, for f32. A value of minus infinity gets 0.
/// Op "softmax": inputs (x).
Tensor softmax(const Tensor& x);

/// Its logarithm, also where it would underflow.
/// Op "log_softmax": inputs (x).
Tensor log_softmax(const Tensor& x);

}  // namespace treadle
