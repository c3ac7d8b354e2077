// Running results along a dimension, each including its own value. Sums and products have the dtypes of `sum`.
#pragma once

#include "treadle/ops/reduce/cumsum.h"

namespace treadle {

Tensor cumsum(const Tensor& x, int dimension);
/// Op "cumulative": inputs (x), attributes Binary: multiply, maximum or minimum; along the last dimension.
Tensor cumprod(const Tensor& x, int dimension = -1);
Tensor cummax(const Tensor& x, int dimension = -1);
Tensor cummin(const Tensor& x, int dimension = -1);

/// Each value less the one before it, so one fewer.
Tensor differences(const Tensor& x, int dimension = -1);

}  // namespace treadle
