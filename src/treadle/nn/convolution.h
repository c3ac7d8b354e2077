#pragma once

#include "treadle/nn/weights.h"
#include "treadle/ops/window/convolution.h"

namespace treadle {

/// See `Sliding`.
template <class Size>
struct ConvOptions {
  int64_t in = 0;
  int64_t out = 0;
  Size size = 3;
  Size stride = 1;
  Size padding = 0;
  Size dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

/// Its weights are `weight` [out, in / groups, size...] and `bias` [out].
template <class Size>
class Conv {
 public:
  Conv(const Weights& weights, const ConvOptions<Size>& options);

  /// [batch, in, ...] to [batch, out, ...].
  Tensor operator()(const Tensor& x) const;

 private:
  Sliding<Size> sliding_;
  Tensor weight_;
  Tensor bias_;
};

using Conv1d = Conv<int64_t>;
using Conv2d = Conv<Extent>;

}  // namespace treadle
