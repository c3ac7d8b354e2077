#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// Adds xᵀ x, for x f32 [tokens, width], to the lower triangle of `hessian` (f32 [width, width]), in place. That sum is
/// the Hessian of a linear layer's squared error in each row of its weight. What lies above the diagonal is scratch.
/// Op "hessian_update": inputs (hessian, x).
void hessian_update(const Tensor& hessian, const Tensor& x);

}  // namespace treadle
