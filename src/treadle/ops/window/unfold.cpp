#include "treadle/ops/window/unfold.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/gradient.h"
#include "treadle/ops/index/put.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

constexpr int64_t most_pixels = INT32_MAX - 1;  // the composites index them in i32

int64_t area(Extent extent) { return element_count({extent.height, extent.width}); }

Extent image_of(const Tensor& x) { return {x.size(2), x.size(3)}; }

/// For each value of each window, its pixel; for padding, the one past the last.
Tensor pixels(const ImageWindow& window, Extent image, const Tensor& x) {
  const Extent places = window.places("unfold", image);
  std::vector<int32_t> indices;
  for (int64_t tap = 0; tap < area(window.size); ++tap) {
    const int64_t top = tap / window.size.width * window.dilation.height - window.padding.height;
    const int64_t left = tap % window.size.width * window.dilation.width - window.padding.width;
    for (int64_t place = 0; place < area(places); ++place) {
      const int64_t row = top + place / places.width * window.stride.height;
      const int64_t column = left + place % places.width * window.stride.width;
      const bool inside = row >= 0 && row < image.height && column >= 0 && column < image.width;
      indices.push_back(static_cast<int32_t>(inside ? row * image.width + column : area(image)));
    }
  }
  const int64_t count = std::ssize(indices);
  return Tensor::from(indices, {count}, x.backend()).broadcast_to({x.size(0), x.size(1), count});
}

std::vector<TensorSpec> infer_unfold(const Node& node) {
  const Tensor x = input(node, 0, "x").is(DType::f32).has_rank(4).is_contiguous();
  const auto& window = node.get<ImageWindow>();
  const Extent places = window.places("unfold", image_of(x));
  return {{{x.size(0), x.size(1), area(window.size), area(places)}}};
}

std::vector<Tensor> expand_unfold(const Node& node) {
  const Tensor& x = node.inputs[0];
  const auto& window = node.get<ImageWindow>();
  const Tensor padding = full({{x.size(0), x.size(1), 1}}, window.fill, x.backend());
  const Tensor padded = concatenate({x.reshape({x.size(0), x.size(1), area(image_of(x))}), padding}, 2);
  return {take_along(padded, pixels(window, image_of(x), x)).reshape(node.outputs[0].shape())};
}

std::vector<Tensor> unfold_gradient(const Node& node, const std::vector<Tensor>& dy) {
  return {fold(dy[0], {node.get<ImageWindow>(), image_of(node.inputs[0])})};
}

std::vector<TensorSpec> infer_fold(const Node& node) {
  const Argument checked = input(node, 0, "columns").is(DType::f32).has_rank(4).is_contiguous();
  const Tensor& columns = node.inputs[0];
  const auto& [window, image] = node.get<FoldAttributes>();
  const Extent places = window.places("fold", image);
  checked.has_shape({columns.size(0), columns.size(1), area(window.size), area(places)});
  return {{{columns.size(0), columns.size(1), image.height, image.width}}};
}

std::vector<Tensor> expand_fold(const Node& node) {
  const Tensor& columns = node.inputs[0];
  const auto& [window, image] = node.get<FoldAttributes>();
  const Tensor indices = pixels(window, image, columns);
  const Tensor sums = fresh_zeros({{columns.size(0), columns.size(1), area(image) + 1}}, columns.backend());
  put_along(sums, indices, columns.reshape(indices.shape()), Combine::add);
  return {copy(sums.slice(2, 0, area(image))).reshape(node.outputs[0].shape())};
}

std::vector<Tensor> fold_gradient(const Node& node, const std::vector<Tensor>& dy) {
  ImageWindow window = node.get<FoldAttributes>().window;
  window.fill = 0;
  return {unfold(dy[0], window)};
}

const Op& unfold_op =
    register_op({.name = "unfold", .infer = infer_unfold, .expand = expand_unfold, .gradient = unfold_gradient});
const Op& fold_op =
    register_op({.name = "fold", .infer = infer_fold, .expand = expand_fold, .gradient = fold_gradient});

}  // namespace

Extent ImageWindow::places(std::string_view op, Extent image) const {
  const auto require = [&](std::string_view name, Extent extent, int64_t least) {
    if (std::min(extent.height, extent.width) >= least && std::max(extent.height, extent.width) <= most_pixels) return;
    fail(ErrorKind::invalid_argument, "{}: the {} is {} by {}, but each must be from {} to 2^31 - 2.", op, name,
         extent.height, extent.width, least);
  };
  require("window", size, 1);
  require("stride", stride, 1);
  require("padding", padding, 0);
  require("dilation", dilation, 1);
  require("image", image, 1);
  if (area(image) > most_pixels) fail(ErrorKind::limit, "{}: an image has 2^31 - 1 pixels or more.", op);
  const Extent span = {(size.height - 1) * dilation.height + 1, (size.width - 1) * dilation.width + 1};
  const Extent room = {image.height + 2 * padding.height, image.width + 2 * padding.width};
  if (span.height > room.height || span.width > room.width) {
    fail(ErrorKind::invalid_argument, "{}: the window spans {} by {}, but the padded input is only {} by {}.", op,
         span.height, span.width, room.height, room.width);
  }
  return {(room.height - span.height) / stride.height + 1, (room.width - span.width) / stride.width + 1};
}

Tensor unfold(const Tensor& x, const ImageWindow& window) { return dispatch(unfold_op, {contiguous(x)}, window)[0]; }

Tensor fold(const Tensor& columns, const FoldAttributes& attributes) {
  return dispatch(fold_op, {contiguous(columns)}, attributes)[0];
}

}  // namespace treadle
