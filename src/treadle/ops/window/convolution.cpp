#include "treadle/ops/window/convolution.h"

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

ImageWindow window_of(const Node& node) {
  const Tensor& weight = node.inputs[1];
  const auto& sliding = node.get<Sliding<Extent>>();
  return {{weight.size(2), weight.size(3)}, sliding.stride, sliding.padding, sliding.dilation};
}

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor x = input(node, 0, "x").is(DType::f32).has_rank(4);
  const Tensor weight = input(node, 1, "weight").is(DType::f32).has_rank(4);
  optional_input(node, 2, "bias").is(DType::f32).has_shape({weight.size(0)});
  const int64_t groups = node.get<Sliding<Extent>>().groups;
  if (groups < 1 || weight.size(0) % groups != 0 || x.size(1) % groups != 0 || x.size(1) / groups != weight.size(1)) {
    fail(ErrorKind::invalid_argument,
         "conv2d: x has {} channels, and the weight has {} outputs of {} inputs each, in {} groups. The groups must "
         "divide the outputs, and each must have that many of x's channels.",
         x.size(1), weight.size(0), weight.size(1), groups);
  }
  const Extent places = window_of(node).places("conv2d", {x.size(2), x.size(3)});
  return {{{x.size(0), weight.size(0), places.height, places.width}}};
}

std::vector<Tensor> expand(const Node& node) {
  const Tensor& weight = node.inputs[1];
  const Tensor& bias = node.inputs[2];
  const int64_t groups = node.get<Sliding<Extent>>().groups;
  const int64_t inner = weight.size(1) * weight.size(2) * weight.size(3);
  const Tensor columns = unfold(node.inputs[0], window_of(node));
  const Tensor y = matmul(contiguous(weight).reshape({groups, weight.size(0) / groups, inner}),
                          columns.reshape({columns.size(0), groups, inner, columns.size(3)}))
                       .reshape(node.outputs[0].shape());
  return {bias.defined() ? y + bias.unsqueeze(1).unsqueeze(2) : y};
}

const Op& conv2d_op = register_op({.name = "conv2d", .infer = infer, .expand = expand});

}  // namespace

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Sliding<Extent>& sliding) {
  return dispatch(conv2d_op, {x, weight, bias}, sliding)[0];
}

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Sliding<int64_t>& sliding) {
  Argument("conv1d", "x", x).is_defined().has_rank(3);
  Argument("conv1d", "weight", weight).is_defined().has_rank(3);
  const Tensor y = conv2d(x.unsqueeze(2), weight.unsqueeze(2), bias,
                          {{1, sliding.stride}, {0, sliding.padding}, {1, sliding.dilation}, sliding.groups});
  return y.reshape({y.size(0), y.size(1), y.size(3)});
}

}  // namespace treadle
