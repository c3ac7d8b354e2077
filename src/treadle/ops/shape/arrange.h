// The same values in another order or shape.
#pragma once

#include <vector>

#include "treadle/core/tensor.h"

namespace treadle {

/// A view whose dimension i is x's `order[i]`.
Tensor permute(const Tensor& x, const std::vector<int>& order);
/// A view in which the other dimensions keep their order.
Tensor move_dimension(const Tensor& x, int from, int to);
/// A view with the last two dimensions swapped.
inline Tensor transposed(const Tensor& x) { return x.transpose(-2, -1); }

/// Like `Tensor::reshape`, but these copy a strided tensor.
Tensor reshape(const Tensor& x, Shape shape);
Tensor flatten(const Tensor& x);
/// Without a dimension of size 1.
Tensor squeeze(const Tensor& x, int dimension);

/// Joins tensors of one shape along a new dimension.
Tensor stack(const std::vector<Tensor>& parts, int dimension = 0);
Tensor flip(const Tensor& x, int dimension);
/// Moves each value `shift` places up, and the last ones to the front.
Tensor roll(const Tensor& x, int64_t shift, int dimension);
/// Each value `times` times along a dimension, or all of x so many times.
Tensor repeat(const Tensor& x, int64_t times, int dimension);
Tensor tile(const Tensor& x, int64_t times, int dimension);

}  // namespace treadle
