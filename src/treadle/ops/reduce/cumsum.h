#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// Running sums along the last dimension, each including its own value.
/// Op "cumsum": inputs (x).
Tensor cumsum(const Tensor& x);

}  // namespace treadle
