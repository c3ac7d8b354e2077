#include "treadle/ops/reduce/channel_norm.h"

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/reduce/norm.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

void check(std::string_view op, const Tensor& x, const Tensor& weight, const Tensor& bias, float epsilon) {
  Argument(op, "x", x).is_defined().is(DType::f32).has_rank_at_least(2);
  Argument(op, "weight", weight).is_defined().is(DType::f32).has_shape({x.size(1)});
  Argument(op, "bias", bias).is_defined().is(DType::f32).has_shape({x.size(1)});
  if (!(epsilon >= 0)) fail(ErrorKind::invalid_argument, "{}: epsilon is {} but must be 0 or more.", op, epsilon);
}

int64_t pixels_of(const Tensor& x) { return element_count({x.shape().begin() + 2, x.shape().end()}); }

/// [batch, channels, pixels], against which [channels, 1] broadcasts.
Tensor by_channel(const Tensor& x) { return contiguous(x).reshape({x.size(0), x.size(1), pixels_of(x)}); }

Tensor rescaled(const Tensor& centered, const Tensor& scale, const Tensor& bias, const Shape& shape) {
  return (centered * scale.unsqueeze(1) + bias.unsqueeze(1)).reshape(shape);
}

std::vector<TensorSpec> infer_group(const Node& node) {
  const auto [groups, epsilon] = node.get<GroupNormAttributes>();
  const Tensor& x = node.inputs[0];
  check("group_norm", x, node.inputs[1], node.inputs[2], epsilon);
  if (groups < 1 || x.size(1) % groups != 0) {
    fail(ErrorKind::invalid_argument, "group_norm: {} channels do not divide into {} groups.", x.size(1), groups);
  }
  return {{x.shape()}};
}

std::vector<Tensor> expand_group(const Node& node) {
  const auto [groups, epsilon] = node.get<GroupNormAttributes>();
  const Tensor x = by_channel(node.inputs[0]);
  const int64_t width = x.size(1) / groups * x.size(2);
  const Tensor standard =
      layer_norm(x.reshape({x.size(0) * groups, width}), full({{width}}, 1, x.backend()), {}, epsilon);
  return {rescaled(standard.reshape(x.shape()), node.inputs[1], node.inputs[2], node.outputs[0].shape())};
}

std::vector<TensorSpec> infer_batch(const Node& node) {
  const Tensor& x = node.inputs[0];
  check("batch_norm", x, node.inputs[1], node.inputs[2], node.get<float>());
  if (x.size(0) * pixels_of(x) < 2) {
    fail(ErrorKind::invalid_argument, "batch_norm: x is {}, but a variance needs two values of each channel.",
         to_string(x));
  }
  return {{x.shape()}, {{x.size(1)}}, {{x.size(1)}}};
}

std::vector<Tensor> expand_batch(const Node& node) {
  const Tensor x = by_channel(node.inputs[0]);
  const auto count = static_cast<double>(x.size(0) * x.size(2));
  const auto total = [&](const Tensor& values) { return sum(sum(values, 2), 0).reshape({x.size(1)}); };
  const Tensor mean = total(x) / count;
  const Tensor centered = x - mean.unsqueeze(1);
  const Tensor squares = total(centered * centered);
  const Tensor scale = node.inputs[1] / sqrt(squares / count + node.get<float>());
  return {rescaled(centered, scale, node.inputs[2], node.outputs[0].shape()), mean, squares / (count - 1)};
}

const Op& group_norm_op = register_op({.name = "group_norm", .infer = infer_group, .expand = expand_group});
const Op& batch_norm_op = register_op({.name = "batch_norm", .infer = infer_batch, .expand = expand_batch});

}  // namespace

Tensor group_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const GroupNormAttributes& attributes) {
  return dispatch(group_norm_op, {x, weight, bias}, attributes)[0];
}

BatchNormResult batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, float epsilon) {
  const std::vector<Tensor> outputs = dispatch(batch_norm_op, {x, weight, bias}, epsilon);
  return {outputs[0], {outputs[1], outputs[2]}};
}

Tensor batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const ChannelStatistics& statistics,
                  float epsilon) {
  check("batch_norm", x, weight, bias, epsilon);
  Argument("batch_norm", "mean", statistics.mean).is_defined().is(DType::f32).has_shape({x.size(1)});
  Argument("batch_norm", "variance", statistics.variance).is_defined().is(DType::f32).has_shape({x.size(1)});
  return rescaled(by_channel(x) - statistics.mean.unsqueeze(1), weight / sqrt(statistics.variance + epsilon), bias,
                  x.shape());
}

}  // namespace treadle
