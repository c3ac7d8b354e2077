#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// a [..., rows, inner] times b [..., inner, columns], or vectors, as in NumPy. The leading dimensions broadcast.
/// Op "matmul": inputs (a, b).
Tensor matmul(const Tensor& a, const Tensor& b);

}  // namespace treadle
