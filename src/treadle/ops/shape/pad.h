#pragma once

#include <utility>
#include <vector>

#include "treadle/core/tensor.h"

namespace treadle {

/// What comes before 1 2 3.
enum class PadMode {
  constant,   // 0 0
  edge,       // 1 1
  reflect,    // 3 2
  symmetric,  // 2 1
  wrap,       // 2 3
};

struct PadOptions {
  PadMode mode = PadMode::constant;
  double value = 0;  // the constant
};

/// x with {before, after} more values along each dimension.
Tensor pad(const Tensor& x, const std::vector<std::pair<int64_t, int64_t>>& widths, const PadOptions& options = {});

}  // namespace treadle
