// The greatest value or the mean of each window of f32 [batch, channels, height, width], or [batch, channels, length].
// Ops "max_pool" and "average_pool": inputs (x in two dimensions), attributes ImageWindow.
#pragma once

#include <optional>

#include "treadle/ops/window/unfold.h"

namespace treadle {

/// `Size` is a number for one dimension and an Extent for two.
template <class Size>
struct PoolWindow {
  Size size = 2;
  std::optional<Size> stride;  // by default the size
  Size padding = 0;            // on both sides, and at most half the size
};

/// Padding is never the greatest. NaN always is, and of equal values the first gets the gradient.
Tensor max_pool2d(const Tensor& x, const PoolWindow<Extent>& pooling = {});
Tensor max_pool1d(const Tensor& x, const PoolWindow<int64_t>& pooling = {});

/// Padding counts as zeros.
Tensor average_pool2d(const Tensor& x, const PoolWindow<Extent>& pooling = {});
Tensor average_pool1d(const Tensor& x, const PoolWindow<int64_t>& pooling = {});

}  // namespace treadle
