#include "treadle/ops/inference/acceptance_probabilities.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/where.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor q = input(node, 0, "q").is(DType::f32);
  input(node, 1, "p").is(DType::f32).has_shape(q.shape());
  return {{q.shape(), DType::f32}, {q.shape(), DType::f32}};
}

std::vector<Tensor> expand(const Node& node) {
  const Tensor& q = node.inputs[0];
  const Tensor& p = node.inputs[1];
  return {where(less_equal(q, 1e-10), 1, minimum(p / q, 1)), maximum(p - q, 0)};
}

const Op& acceptance_probabilities_op =
    register_op({.name = "acceptance_probabilities", .infer = infer, .expand = expand});

}  // namespace

Acceptance acceptance_probabilities(const Tensor& q, const Tensor& p) {
  const std::vector<Tensor> outputs = dispatch(acceptance_probabilities_op, {q, p});
  return {.probabilities = outputs[0], .residual = outputs[1]};
}

}  // namespace treadle
