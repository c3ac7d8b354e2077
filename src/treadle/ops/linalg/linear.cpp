#include "treadle/ops/linalg/linear.h"

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/cost.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/gradient.h"
#include "treadle/ops/linalg/linear_gradient.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/retry_contiguous.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/ops/training/bf16_compute.h"
#include "treadle/ops/training/bf16_product.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) { return {infer_linear(node, 1)}; }

std::vector<Tensor> expand(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  if (Bf16Compute::is_on()) return {bf16_product({node.inputs[0]}, {node.inputs[1], true}, node.inputs[2])};
  const Tensor y = matmul(node.inputs[0], cast(node.inputs[1], DType::f32).transpose(0, 1));
  const Tensor& bias = node.inputs[2];
  return {bias.defined() ? y + bias : y};
}

std::vector<Tensor> gradient(const Node& node, const std::vector<Tensor>& dy) {
  const Tensor& x = node.inputs[0];
  const Tensor& weight = node.inputs[1];
  const auto of_bias = [&] {
    if (Bf16Compute::is_on()) return column_sums(dy[0]);
    return matmul(full({{1, x.size(0)}}, 1, x.backend()), dy[0]).reshape({weight.size(0)});
  };
  const auto of_weight = [&] {
    return Bf16Compute::is_on() ? bf16_product({dy[0], true}, {x}) : matmul(dy[0].transpose(0, 1), x);
  };
  return {if_needed(x, [&] { return linear_input_gradient(dy[0], weight); }), if_needed(weight, of_weight),
          if_needed(node.inputs[2], of_bias)};
}

Cost cost(const Node& node) {
  return {.bytes = operand_bytes(node),
          .operations = 2.0 * static_cast<double>(node.inputs[0].size(0) * node.inputs[1].count())};
}

const Op& linear_op =
    register_op({.name = "linear", .infer = infer, .expand = expand, .gradient = gradient, .cost = cost});

}  // namespace

TensorSpec infer_linear(const Node& node, size_t index) {
  const Tensor x = input(node, 0, "x").is(DType::f32).has_rank(2);
  const Tensor weight = input(node, index, "weight").is_weight().has_rank(2);
  if (x.size(1) != weight.size(1)) {
    fail(ErrorKind::invalid_argument, "{}: x is {} but weight is {}; their last dimensions must match.", node.op->name,
         to_string(x.shape()), to_string(weight.shape()));
  }
  optional_input(node, index + 1, "bias").is(DType::f32).has_shape({weight.size(0)});
  return {{x.size(0), weight.size(0)}};
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return dispatch(linear_op, {x, weight, bias})[0];
}

}  // namespace treadle
