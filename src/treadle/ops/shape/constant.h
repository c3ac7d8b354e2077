// Tensors whose values are known when a program is captured.
#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// Whether `value` can be a constant of `dtype`: any for f32, a whole number in range for i32, and none otherwise.
bool holds(DType dtype, double value);

/// An f32 or i32 tensor of no dimensions.
Tensor scalar(double value, DType dtype, Backend& backend);

/// i32 [count]: 0, 1, 2, ...
Tensor arange(int64_t count, Backend& backend);

/// An f32 or i32 tensor of one value. A program fills it anew on every run, so in-place ops may change it.
Tensor full(const TensorSpec& spec, double value, Backend& backend);

}  // namespace treadle
