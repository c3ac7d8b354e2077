#pragma once

#include <algorithm>

#include "treadle/backends/cuda/training/bf16_product.h"

namespace treadle::cuda {

/// Whether `multiply_thin` suits these sizes. No two of its blocks share the inner dimension, so a long one needs many.
constexpr bool is_thin(const Bf16ProductAttributes& sizes) {
  return std::min(sizes.rows, sizes.columns) <= 32 &&
         sizes.inner <= 64 * std::max<int64_t>({sizes.rows, sizes.columns, 256});
}

/// (a b + addend) times the one value of `scale`, if that is given. The product has nothing else, and dense matrices.
void multiply_thin(const Bf16Product& product, const float* scale, const Stream& stream);

}  // namespace treadle::cuda
