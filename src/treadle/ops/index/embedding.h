#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// The rows `ids` (i32 [count]) of a table [rows, width] in any float or block format, as f32 [count, width].
/// Op "embedding": inputs (table, ids).
Tensor embedding(const Tensor& table, const Tensor& ids);

}  // namespace treadle
