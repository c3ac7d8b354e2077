// Integers give f64.
#pragma once

#include <vector>

#include "treadle/ops/reduce/over.h"

namespace treadle {

/// The value below which `fraction` (0 to 1) of the values lie, interpolated linearly. It is NaN where a value is.
Tensor quantile(const Tensor& x, double fraction, const Over& over);
/// Several from one sort, along a new first dimension.
Tensor quantiles(const Tensor& x, const std::vector<double>& fractions, const Over& over);
inline Tensor median(const Tensor& x, const Over& over) { return quantile(x, 0.5, over); }

/// Between the columns of x [..., rows, columns], as [..., columns, columns]. Sums are divided by rows - correction.
Tensor covariance(const Tensor& x, double correction = 1);
/// Pearson's. It is NaN for a constant column.
Tensor correlation(const Tensor& x);

}  // namespace treadle
