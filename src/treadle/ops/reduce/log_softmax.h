#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// The logarithm of `softmax`, also where that would underflow. For f32, along the last dimension.
/// Op "log_softmax": inputs (x).
Tensor log_softmax(const Tensor& x);

}  // namespace treadle
