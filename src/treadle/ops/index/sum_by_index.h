#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// [count, ...], whose row r is the sum, in their order, of the rows[i] for which indices[i] is r: the gradient of
/// `take` and `embedding`. Rows are f32 or f64 [n, ...], and indices i32 [n], from 0 to count - 1.
/// Op "sum_by_index": inputs (rows, indices), attributes int64_t, the count.
Tensor sum_by_index(const Tensor& rows, const Tensor& indices, int64_t count);

}  // namespace treadle
