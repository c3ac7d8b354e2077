#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// a (f32 [..., rows, inner]) times b (f32 [..., inner, columns]). The leading dimensions broadcast.
/// Op "matmul": inputs (a, b).
Tensor matmul(const Tensor& a, const Tensor& b);

}  // namespace treadle
