// Tensors from numbers on the host, and back. See also constant.h.
#pragma once

#include <vector>

#include "treadle/ops/shape/constant.h"

namespace treadle {

/// Row-major values, converted as by `cast`.
Tensor from_doubles(const std::vector<double>& values, const TensorSpec& spec, Backend& backend);
/// The values of any tensor that is not complex, in row-major order.
std::vector<double> to_doubles(const Tensor& x);
/// The only value of x.
double item(const Tensor& x);

inline Tensor full_like(const Tensor& x, double value) { return full({x.shape(), x.dtype()}, value, x.backend()); }

/// start, start + step, ..., up to but without `stop`.
Tensor arange(double start, double stop, double step, DType dtype, Backend& backend);
/// `count` values at even distances from `first` to `last`.
Tensor linspace(double first, double last, int64_t count, DType dtype, Backend& backend);

}  // namespace treadle
