// Reductions over any dimensions. A NaN is both the least and the greatest value.
#pragma once

#include "treadle/ops/reduce/over.h"
#include "treadle/ops/reduce/reduce.h"

namespace treadle {

/// Booleans and integers narrower than i32 give i64. Integers wrap around.
Tensor sum(const Tensor& x, const Over& over);
Tensor prod(const Tensor& x, const Over& over);

/// It is an error if there are no values to choose from.
Tensor max(const Tensor& x, const Over& over);
Tensor min(const Tensor& x, const Over& over);
/// The i32 index of the first such value, counted in row-major order over the reduced dimensions.
Tensor argmax(const Tensor& x, const Over& over);
Tensor argmin(const Tensor& x, const Over& over);

/// Whether any or all values are not 0.
Tensor any(const Tensor& x, const Over& over);
Tensor all(const Tensor& x, const Over& over);

// For these, integers give f64. The mean of nothing is NaN.
Tensor mean(const Tensor& x, const Over& over);
/// The squared deviations are divided by their count less `correction`, which is NumPy's `ddof`.
Tensor variance(const Tensor& x, const Over& over, double correction = 0);
Tensor standard_deviation(const Tensor& x, const Over& over, double correction = 0);
/// The Euclidean length; over both dimensions of a matrix, its Frobenius norm.
Tensor euclidean_norm(const Tensor& x, const Over& over);
/// log(sum(exp(x))), without overflow.
Tensor log_sum_exp(const Tensor& x, const Over& over);

}  // namespace treadle
