// Rearrangements of host data on its way from a file to a backend.
#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// A contiguous copy of a float matrix that is a transposed view.
Tensor copy_transposed(const Tensor& view);

/// In each group of `head_width` rows (of a matrix) or values (of a vector), puts the even ones before the odd ones.
Tensor deinterleave_rows(const Tensor& stored, int64_t head_width);

/// A copy whose row i is row `order[i]` of a contiguous host tensor.
Tensor gather_rows(const Tensor& tensor, const std::vector<int64_t>& order);

Tensor host_floats(const Shape& shape, const std::vector<float>& values);

/// A contiguous tensor in any float or block format, as f32.
Tensor as_floats(const Tensor& stored);

/// The f32 values of 1 + x, for a norm whose checkpoint stores its weight's difference from 1.
Tensor add_one(const Tensor& stored);

/// Takes a file's tensor out of resident memory.
void release_pages(const Tensor& stored);

}  // namespace treadle
