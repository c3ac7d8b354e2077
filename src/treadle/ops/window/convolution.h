// Cross-correlation, as neural networks have it. All tensors are f32, and the bias, [out], is optional.
#pragma once

#include "treadle/ops/window/unfold.h"

namespace treadle {

/// `Size` is a number for one dimension and an Extent for two.
template <class Size>
struct Sliding {
  Size stride = 1;
  Size padding = 0;  // zeros, on both sides
  Size dilation = 1;
  int64_t groups = 1;  // each group of output channels reads only its own group of input channels
};

/// x [batch, in, height, width] and weight [out, in / groups, rows, columns] give [batch, out, height', width'].
/// Op "conv2d": inputs (x, weight, optional bias), attributes Sliding<Extent>.
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const Sliding<Extent>& sliding = {});

/// x [batch, in, length] and weight [out, in / groups, taps] give [batch, out, length'].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const Sliding<int64_t>& sliding = {});

}  // namespace treadle
