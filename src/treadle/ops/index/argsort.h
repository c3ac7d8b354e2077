#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

enum class SortOrder { ascending, descending };

/// The i32 indices that sort x along the last dimension. In either order, equal values keep their places
/// among themselves, and NaN counts as the greatest.
/// Op "argsort": inputs (x), attributes SortOrder.
Tensor argsort(const Tensor& x, SortOrder order = SortOrder::ascending);

}  // namespace treadle
