#pragma once

#include "treadle/core/transfer.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {

/// `layer(x)`, computed on the device of the layer's `weight` and returned on that of x.
template <class Layer>
Tensor beside(const Tensor& weight, const Tensor& x, const Layer& layer) {
  if (&weight.backend() == &x.backend()) return layer(x);
  return transfer(layer(transfer(contiguous(x), weight.backend())), x.backend());
}

}  // namespace treadle
