// Reductions along one dimension, which stays, with size 1, so that the result broadcasts against x.
// Each is an op of its own name: inputs (x), attributes int, the dimension.
#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

Tensor sum(const Tensor& x, int dimension = -1);
/// NaN counts as the greatest value.
Tensor max(const Tensor& x, int dimension = -1);
/// The i32 index of the first greatest value.
Tensor argmax(const Tensor& x, int dimension = -1);

}  // namespace treadle
