// From a product's sums to its results.
#pragma once

#include "treadle/backends/cuda/elementwise/activation.cuh"
#include "treadle/backends/cuda/linalg/fragments.cuh"

namespace treadle::cuda {

/// The matrix that a block works on.
__device__ __forceinline__ const ProductMatrix& matrix_of(const Product& product, int block) {
  int index = 0;
  while (index + 1 < product.matrix_count && block >= product.matrices[index + 1].first_block) ++index;
  return product.matrices[index];
}

/// For the four results at rows `row` and 8 more, of `token` and the next. What they need is loaded at once, so that it
/// can arrive while the sums are gathered.
class Epilogue {
 public:
  __device__ __forceinline__ Epilogue(const Product& product, const ProductMatrix& matrix, int row, int token)
      : product_(product), matrix_(matrix), row_(row), token_(token) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (!exists(i)) continue;
      if (product.residual != nullptr) residuals_[i] = product.residual[index(i)];
      if (i % 2 == 0 && matrix.bias != nullptr) biases_[i / 2] = matrix.bias[row + i / 2 * 8];
      if (i % 2 == 0 && matrix.up_bias != nullptr) up_biases_[i / 2] = matrix.up_bias[row + i / 2 * 8];
    }
  }

  __device__ __forceinline__ void store(const LaneSums& sums, const LaneSums& up_sums) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (!exists(i)) continue;
      float value = sums[i] + biases_[i / 2];
      if (product_.activates) value = activate(product_.activation, value);
      if (matrix_.up_units != nullptr) value *= up_sums[i] + up_biases_[i / 2];
      matrix_.out[index(i)] = value + residuals_[i];
    }
  }

 private:
  __device__ __forceinline__ bool exists(int i) const {
    return row_ + i / 2 * 8 < matrix_.rows && token_ + i % 2 < product_.input.tokens;
  }
  __device__ __forceinline__ int64_t index(int i) const {
    return static_cast<int64_t>(token_ + i % 2) * matrix_.rows + row_ + i / 2 * 8;
  }

  const Product& product_;
  const ProductMatrix& matrix_;
  int row_;
  int token_;
  float residuals_[4] = {};
  float biases_[2] = {};
  float up_biases_[2] = {};
};

}  // namespace treadle::cuda
