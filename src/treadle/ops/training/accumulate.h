// A running sum, such as a parameter's gradient.
// Op "accumulate": inputs (sum, optional values); it writes the first, and without values makes it zeros.
#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// sum += values, for a contiguous sum and values of its shape and dtype.
void accumulate(const Tensor& sum, const Tensor& values);
void clear_sum(const Tensor& sum);

}  // namespace treadle
