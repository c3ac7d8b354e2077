// AWQ (Lin et al., 2023): columns that matter more are made larger, so that their blocks' steps are finer for them.
#pragma once

#include <span>
#include <vector>

#include "treadle/base/thread_pool.h"
#include "treadle/quant/dtype.h"

namespace treadle::compress {

/// Some rows of a matrix.
struct RowSample {
  DType dtype;  // that it will get
  std::vector<float> values;
};

/// The scale for each column that leaves the matrices of one input the least error, with each matrix counting alike.
/// Empty where none is clearly better than ones.
std::vector<float> choose_scales(std::span<const RowSample> matrices, std::span<const float> importance,
                                 ThreadPool& pool);

}  // namespace treadle::compress
