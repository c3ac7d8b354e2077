#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// target = values, in place, for a contiguous target and values of its shape and dtype.
void overwrite(const Tensor& target, const Tensor& values);

}  // namespace treadle
