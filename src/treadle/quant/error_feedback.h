// GPTQ (Frantar et al., 2022): columns are rounded in order, and the later ones make up for the error of the earlier.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "treadle/quant/dtype.h"
#include "treadle/quant/hessian_factors.h"

namespace treadle::quant {

/// Quantizes the matrices that multiply one input, so that their products change least. The columns with the largest
/// inputs go first, while most others can still help them, but each run of 256 stays together to share its scales.
class ErrorFeedback {
 public:
  /// `hessian` is [width, width]: the sum or the mean of x xᵀ over inputs x. Only its lower triangle counts. `damping`
  /// times the mean of its diagonal is added to the diagonal. If it is all zeros, the columns count alike and nothing
  /// is fed back.
  ErrorFeedback(std::span<const float> hessian, int64_t width, ThreadPool& threads, double damping = 0.01);

  /// What a squared rounding error in each column costs once the later ones have made up for it, in the Hessian's unit.
  const std::vector<float>& importance() const { return importance_; }

  /// From now on, it is for matrices whose columns were multiplied by these positive scales, and inputs divided by
  /// them.
  void scale_columns(std::span<const float> scales);

  /// `values` is whole rows. The bytes do not depend on the threads. The floats round as `quant::encode` does.
  void encode(DType dtype, std::span<const float> values, std::byte* bytes, ThreadPool& threads) const;

 private:
  class Rows;

  int64_t width_;
  std::vector<int64_t> order_;             // the column at each turn
  std::vector<float> importance_;          // by column
  std::vector<std::vector<Strip>> bands_;  // as in HessianFactors, by turn
};

}  // namespace treadle::quant
