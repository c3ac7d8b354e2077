// Quantizing where some columns matter more than others.
#pragma once

#include <cstddef>
#include <span>

#include "treadle/quant/dtype.h"

namespace treadle::quant {

/// As `encode`, but it seeks the least sum of importance × error². `values` is whole rows, and `importance` has a
/// finite number from 0 up for each column, such as the mean square of the input that the column multiplies. Only their
/// ratios matter, and columns that are all 0 count alike. The floats and q8_0 round as `encode` does.
void encode_weighted(DType dtype, std::span<const float> values, std::span<const float> importance, std::byte* bytes);

}  // namespace treadle::quant
