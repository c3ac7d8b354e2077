// How the kernels of primitives find values in tensors of any strides.
#pragma once

#include <string_view>
#include <vector>

#include "treadle/backends/cuda/kernel.h"

namespace treadle::cuda {

/// Where each item of a tensor starts, the items being numbered in row-major order. Dimensions that follow on from
/// each other are joined, so a contiguous tensor has one.
struct Walk {
  static constexpr int most_dimensions = 6;

  int rank = 0;
  int64_t sizes[most_dimensions] = {};  // from the innermost
  int64_t strides[most_dimensions] = {};
};

/// Its items are the values of `tensor`, broadcast to `shape`.
Walk walk_values(const Tensor& tensor, const Shape& shape);
/// Its items are the lines that run along the last dimension, or the matrices of the last two.
Walk walk_outer(const Tensor& tensor, int inner_dimensions = 1);
int64_t line_count(const Tensor& tensor);

/// Whether no input is in a private layout.
bool is_plain(const Node& node);

/// For an index that is not from 0 to the limit - 1.
Fault index_fault(const Kernel& kernel, std::string_view op);

}  // namespace treadle::cuda
