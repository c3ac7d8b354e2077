// Indexing along any dimension. Indices have any integer dtype, and a negative one counts from the end.
#pragma once

#include "treadle/ops/elementwise/operand.h"
#include "treadle/ops/index/put.h"
#include "treadle/ops/index/take.h"

namespace treadle {

/// x with that dimension replaced by those of `indices`.
Tensor take(const Tensor& x, const Tensor& indices, int dimension);

/// For dimension 0, result[i, j] = x[indices[i, j], j]. The ranks are equal, and the other dimensions broadcast.
Tensor gather(const Tensor& x, const Tensor& indices, int dimension);

/// A copy of x in which, for dimension 0, result[indices[i, j], j] = values[i, j], or += with Combine::add. Of
/// repeated indices the last replaces. Indices broadcast to x's other dimensions, and values to the indices.
Tensor scatter(const Tensor& x, const Tensor& indices, const Operand& values, int dimension,
               Combine combine = Combine::replace);

/// i32 [size]: how often each of 0 to size - 1 occurs. Any other value is an error.
Tensor bincount(const Tensor& x, int64_t size);

}  // namespace treadle
