#pragma once

#include "treadle/nn/weights.h"
#include "treadle/ops/reduce/norm.h"

namespace treadle {

/// Normalizes the last dimension. Its weights are `weight` [width] and, in a layer norm, `bias` [width].
class Norm {
 public:
  static Norm rms(const Weights& weights, int64_t width, float epsilon);
  /// An RMS norm that the checkpoint has no weight for.
  static Norm unweighted(const Weights& weights, int64_t width, float epsilon);
  static Norm layer(const Weights& weights, int64_t width, float epsilon);

  Tensor operator()(const Tensor& x) const;

 private:
  Norm() = default;
  Norm(const Weights& weights, int64_t width, const NormAttributes& attributes);

  NormAttributes attributes_;
  Tensor weight_;
  Tensor bias_;
};

}  // namespace treadle
