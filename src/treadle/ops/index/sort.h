// Sorting along any dimension. It is stable, NaN counts as the greatest value, and indices are i32.
#pragma once

#include "treadle/ops/index/argsort.h"

namespace treadle {

Tensor argsort(const Tensor& x, int dimension, SortOrder order = SortOrder::ascending);
Tensor sort(const Tensor& x, int dimension = -1, SortOrder order = SortOrder::ascending);

struct TopValues {
  Tensor values;
  Tensor indices;
};

/// The `count` greatest values, from the greatest down; in ascending order, the least.
TopValues top_k(const Tensor& x, int64_t count, int dimension = -1, SortOrder order = SortOrder::descending);

// The shapes of these results depend on values. So they wait for the device, and cannot be captured.

struct UniqueValues {
  Tensor values;   // [count], ascending; all NaNs are one
  Tensor first;    // i32 [count]: where each first occurs, in row-major order
  Tensor inverse;  // i32 in x's shape: each value's place in `values`
  Tensor counts;   // i32 [count]
};

UniqueValues unique(const Tensor& x);

/// The i32 row-major indices of the values that are not 0.
Tensor nonzero(const Tensor& x);
/// NumPy's x[mask], for a boolean mask whose shape begins x's.
Tensor masked_select(const Tensor& x, const Tensor& mask);

}  // namespace treadle
