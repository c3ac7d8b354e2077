// What gradient rules share.
#pragma once

#include "treadle/core/autograd.h"

namespace treadle {

/// `make()` where the pass needs the gradient of `input`, one of a rule's `node.inputs`; otherwise undefined.
template <class Make>
Tensor if_needed(const Tensor& input, const Make& make) {
  return input.requires_gradient() ? make() : Tensor();
}

/// Sums over the dimensions along which `shape` broadcasts to x's.
Tensor sum_to(const Tensor& x, const Shape& shape);

/// Zeros in any plain dtype. A program makes them anew on every run, so in-place ops may change them.
Tensor fresh_zeros(const TensorSpec& spec, Backend& backend);

}  // namespace treadle
