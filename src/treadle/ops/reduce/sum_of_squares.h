#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// Over all the values of f32 or f64, as a scalar.
/// Op "sum_of_squares": inputs (contiguous x).
Tensor sum_of_squares(const Tensor& x);

}  // namespace treadle
