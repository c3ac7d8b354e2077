// The windows of an image as columns, from which convolution and pooling are made.
#pragma once

#include <string_view>

#include "treadle/core/tensor.h"

namespace treadle {

/// One number stands for both.
struct Extent {
  Extent(int64_t both) : height(both), width(both) {}
  Extent(int64_t height, int64_t width) : height(height), width(width) {}

  int64_t height;
  int64_t width;
};

struct ImageWindow {
  Extent size = 1;
  Extent stride = 1;
  Extent padding = 0;  // on both sides
  Extent dilation = 1;
  float fill = 0;  // the padding's value

  /// How many windows fit an image. None is an error, which begins with `op`.
  Extent places(std::string_view op, Extent image) const;
};

/// From f32 [batch, channels, height, width] to [batch, channels, values of a window, windows], both row by row.
/// Op "unfold": inputs (contiguous x), attributes ImageWindow.
Tensor unfold(const Tensor& x, const ImageWindow& window);

struct FoldAttributes {
  ImageWindow window;
  Extent image = 1;
};

/// The transpose of `unfold`: adds each value to the pixel that it would be read from.
/// Op "fold": inputs (contiguous columns), attributes FoldAttributes.
Tensor fold(const Tensor& columns, const FoldAttributes& attributes);

}  // namespace treadle
