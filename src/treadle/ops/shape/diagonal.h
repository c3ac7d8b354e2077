// Diagonals and triangles of the last two dimensions. A positive `offset` moves the diagonal up and to the right.
#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

Tensor eye(int64_t rows, int64_t columns, DType dtype, Backend& backend, int64_t offset = 0);

/// A view of x [..., rows, columns] as [..., length].
Tensor diagonal(const Tensor& x, int64_t offset = 0);
/// From [..., size] to [..., size, size].
Tensor diagonal_matrix(const Tensor& x);
/// The sum of the diagonal, as [...].
Tensor trace(const Tensor& x);

/// x with zeros above the diagonal, or below it.
Tensor lower_triangle(const Tensor& x, int64_t offset = 0);
Tensor upper_triangle(const Tensor& x, int64_t offset = 0);

}  // namespace treadle
