// GPTQ (Frantar et al., 2022): columns are rounded in order, and the later ones make up for the error of the earlier.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "treadle/base/thread_pool.h"
#include "treadle/quant/dtype.h"

namespace treadle::quant {

/// Quantizes the matrices that multiply one input, so that their products change least.
class ErrorFeedback {
 public:
  /// `hessian` is [width, width]: the sum or the mean of x xᵀ over inputs x. `damping` times the mean of its diagonal
  /// is added to the diagonal. If it is all zeros, the columns count alike and nothing is fed back.
  ErrorFeedback(std::span<const float> hessian, int64_t width, ThreadPool& threads, double damping = 0.01);

  /// `values` is whole rows. The bytes do not depend on the threads. The floats and q8_0 round as `quant::encode` does.
  void encode(DType dtype, std::span<const float> values, std::byte* bytes, ThreadPool& threads) const;

 private:
  // With errors e, the loss is the sum over columns j of importance_[j] * (e[j] + Σ feedback(j, i) * e[i])², i < j.
  int64_t width_;
  std::vector<float> importance_;
  std::vector<float> feedback_;  // the rows of a triangle: row j starts at j * (j - 1) / 2
};

}  // namespace treadle::quant
