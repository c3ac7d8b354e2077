#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// How many tokens (f32 [batch]) a verification yields on average, where rates (f32 [batch, K]) gives each draft
/// token's chance once those before it are accepted: 1 plus the sum of the running products of the rates.
/// Op "expected_tokens": inputs (rates).
Tensor expected_tokens(const Tensor& rates);

}  // namespace treadle
