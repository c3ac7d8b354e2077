// Reading by i32 indices. An index that is negative or too large is an error.
#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// The rows of x ([rows, ...], in any dtype) at `indices`, as [the shape of indices..., ...].
/// Op "take": inputs (x with contiguous rows, contiguous indices).
Tensor take(const Tensor& x, const Tensor& indices);

/// result[..., i] = x[..., indices[..., i]]. The shapes differ only in the last dimension.
/// Op "take_along": inputs (x, indices).
Tensor take_along(const Tensor& x, const Tensor& indices);

}  // namespace treadle
