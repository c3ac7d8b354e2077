#include "treadle/ops/linalg/linear_gradient.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/cost.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/index/embedding.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/retry_contiguous.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/training/bf16_compute.h"
#include "treadle/ops/training/bf16_product.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor gradient = input(node, 0, "gradient").is(DType::f32).has_rank(2);
  const Tensor weight = input(node, 1, "weight").is_weight().has_rank(2);
  input(node, 0, "gradient").has_shape({gradient.size(0), weight.size(0)});
  const Shape shape = {gradient.size(0), weight.size(1)};
  optional_input(node, 2, "earlier").is(DType::f32).has_shape(shape);
  return {{shape}};
}

// Every layout can gather its rows.
std::vector<Tensor> expand(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  const Tensor& weight = node.inputs[1];
  if (Bf16Compute::is_on()) return {bf16_product({node.inputs[0]}, {weight}, {}, node.inputs[2])};
  const bool ready = weight.dtype() == DType::f32 && weight.layout() == Layout::plain;
  const Tensor product =
      matmul(node.inputs[0], ready ? weight : embedding(weight, arange(weight.size(0), weight.backend())));
  return {node.inputs[2].defined() ? product + node.inputs[2] : product};
}

Cost cost(const Node& node) {
  return {.bytes = operand_bytes(node),
          .operations = 2.0 * static_cast<double>(node.outputs[0].count() * node.inputs[1].size(0))};
}

const Op& input_gradient_op =
    register_op({.name = "linear_input_gradient", .infer = infer, .expand = expand, .cost = cost});

}  // namespace

Tensor linear_input_gradient(const Tensor& gradient, const Tensor& weight, const Tensor& earlier) {
  return dispatch(input_gradient_op, {gradient, weight, earlier})[0];
}

}  // namespace treadle
