// Tensors whose values are known when a program is captured.
#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// Whether `value` can be a constant of `dtype`: any for a float, and a whole number in range for an integer.
bool holds(DType dtype, double value);

/// A tensor of no dimensions.
Tensor scalar(double value, DType dtype, Backend& backend);

/// i32 [count]: 0, 1, 2, ...
Tensor arange(int64_t count, Backend& backend);

/// A tensor of one value. A program fills it anew on every run, so in-place ops may change it.
Tensor full(const TensorSpec& spec, double value, Backend& backend);

}  // namespace treadle
