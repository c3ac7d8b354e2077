#include "treadle/ops/window/unfold.h"

#include <algorithm>

#include "treadle/backends/cpu/kernel.h"

namespace treadle::cpu {
namespace {

/// The windows, of `count`, whose value at `offset` from their start lies within `size` pixels.
Range inside(int64_t offset, int64_t stride, int64_t size, int64_t count) {
  const auto windows_before = [&](int64_t pixel) {
    return std::clamp<int64_t>((pixel - offset + stride - 1) / stride, 0, count);
  };
  return {windows_before(0), windows_before(size)};
}

/// Calls `run(value, pixel, count)` for each row of a channel's columns, less its padding. The values follow one
/// another, and the pixels are a stride apart.
template <class Run>
void walk(const ImageWindow& window, Extent image, Extent places, const Run& run) {
  for (int64_t tap = 0; tap < window.size.height * window.size.width; ++tap) {
    const int64_t top = tap / window.size.width * window.dilation.height - window.padding.height;
    const int64_t left = tap % window.size.width * window.dilation.width - window.padding.width;
    const Range rows = inside(top, window.stride.height, image.height, places.height);
    const Range columns = inside(left, window.stride.width, image.width, places.width);
    for (int64_t row = rows.begin; row < rows.end && columns.begin < columns.end; ++row) {
      run((tap * places.height + row) * places.width + columns.begin,
          (top + row * window.stride.height) * image.width + left + columns.begin * window.stride.width,
          columns.end - columns.begin);
    }
  }
}

/// Each channel of the result starts as `fill`, and then `move(from, to, value, pixel, count)` does each run.
template <class Move>
bool add_channels(const Node& node, Kernel& kernel, const ImageWindow& window, Extent image, float fill, Move move) {
  const Tensor& x = node.inputs[0];
  const Tensor& y = node.outputs[0];
  if (!is_dense(x)) return false;
  const Extent places = window.places(node.op->name, image);
  const int64_t in = x.size(2) * x.size(3);
  const int64_t out = y.size(2) * y.size(3);
  kernel.add_loop(x.size(0) * x.size(1), in + out, [=](Range range) {
    for (int64_t channel = range.begin; channel < range.end; ++channel) {
      const float* from = data<float>(x) + channel * in;
      float* to = data<float>(y) + channel * out;
      std::fill_n(to, out, fill);
      walk(window, image, places,
           [&](int64_t value, int64_t pixel, int64_t count) { move(from, to, value, pixel, count); });
    }
  });
  return true;
}

}  // namespace

bool unfold_kernel(const Node& node, Kernel& kernel) {
  const auto& window = node.get<ImageWindow>();
  const auto move = [stride = window.stride.width](const float* image, float* columns, int64_t value, int64_t pixel,
                                                   int64_t count) {
    for (int64_t i = 0; i < count; ++i) columns[value + i] = image[pixel + i * stride];
  };
  return add_channels(node, kernel, window, {node.inputs[0].size(2), node.inputs[0].size(3)}, window.fill, move);
}

bool fold_kernel(const Node& node, Kernel& kernel) {
  const auto& attributes = node.get<FoldAttributes>();
  const auto move = [stride = attributes.window.stride.width](const float* columns, float* image, int64_t value,
                                                              int64_t pixel, int64_t count) {
    for (int64_t i = 0; i < count; ++i) image[pixel + i * stride] += columns[value + i];
  };
  return add_channels(node, kernel, attributes.window, attributes.image, 0, move);
}

}  // namespace treadle::cpu
