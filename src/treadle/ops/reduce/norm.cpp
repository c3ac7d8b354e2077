#include "treadle/ops/reduce/norm.h"

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/reduce/norm_gradient.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/retry_contiguous.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor x = input(node, 0, "x").is(DType::f32).has_rank_at_least(1);
  input(node, 1, "weight").is(DType::f32).has_shape({x.size(-1)});
  optional_input(node, 2, "bias").is(DType::f32).has_shape({x.size(-1)});
  if (const float epsilon = node.get<NormAttributes>().epsilon; !(epsilon >= 0)) {
    fail(ErrorKind::invalid_argument, "norm: epsilon is {} but must be 0 or more.", epsilon);
  }
  return {{x.shape()}};
}

Tensor mean(const Tensor& x) { return sum(x) / static_cast<double>(x.size(-1)); }

std::vector<Tensor> expand(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  const auto& attributes = node.get<NormAttributes>();
  const Tensor& bias = node.inputs[2];
  Tensor x = node.inputs[0];
  if (attributes.centered) x = x - mean(x);
  const Tensor y = x / sqrt(mean(x * x) + attributes.epsilon) * node.inputs[1];
  return {bias.defined() ? y + bias : y};
}

std::vector<Tensor> gradient(const Node& node, const std::vector<Tensor>& dy) {
  const bool parameters = node.inputs[1].requires_gradient() || node.inputs[2].requires_gradient();
  return norm_gradient(node.inputs[0], node.inputs[1], dy[0],
                       {.norm = node.get<NormAttributes>(), .parameters = parameters});
}

const Op& norm_op = register_op({.name = "norm", .infer = infer, .expand = expand, .gradient = gradient});

}  // namespace

Tensor normalize(const Tensor& x, const Tensor& weight, const Tensor& bias, const NormAttributes& attributes) {
  return dispatch(norm_op, {x, weight, bias}, attributes)[0];
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, float epsilon) {
  return normalize(x, weight, {}, {.epsilon = epsilon});
}

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, float epsilon) {
  return normalize(x, weight, bias, {.epsilon = epsilon, .centered = true});
}

}  // namespace treadle
