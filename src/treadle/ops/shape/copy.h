#pragma once

#include <vector>

#include "treadle/core/tensor.h"

namespace treadle {

/// x as a contiguous tensor of `dtype`; x itself where it already is one. Floats round to nearest. A float becomes an
/// integer by dropping its fraction, and one that does not fit is an error. Any value but 0 is a true boolean.
/// Op "copy": inputs (x), attributes DType. A block format is paired with itself or with f32.
Tensor cast(const Tensor& x, DType dtype);
Tensor contiguous(const Tensor& x);
/// Always a new, contiguous tensor, which an in-place op may change without touching x.
Tensor copy(const Tensor& x);

/// Joins tensors whose shapes differ only in `dimension`. Their dtypes are promoted to one.
/// Op "concatenate": inputs (parts...), attributes int, the dimension.
Tensor concatenate(const std::vector<Tensor>& parts, int dimension);

}  // namespace treadle
