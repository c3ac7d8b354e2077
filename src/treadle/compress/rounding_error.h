// What a format would cost a matrix, from a few of its rows.
#pragma once

#include <span>
#include <vector>

#include "treadle/core/tensor.h"

namespace treadle::compress {

/// Appends row `row` of contiguous host data, whose rows run along its last dimension.
void append_row(std::vector<float>& values, const Tensor& stored, int64_t row);

/// The mean over `rows` of the sum of importance × error², when they are rounded with that importance.
double rounding_error(DType dtype, std::span<const float> rows, std::span<const float> importance);

}  // namespace treadle::compress
