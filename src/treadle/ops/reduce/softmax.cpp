#include "treadle/ops/reduce/softmax.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/reduce/reduce.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor x = input(node, 0, "x").is(DType::f32).has_rank_at_least(1);
  return {{x.shape()}};
}

std::vector<Tensor> expand(const Node& node) {
  const Tensor& x = node.inputs[0];
  if (x.count() == 0) return {exp(x)};  // an empty row has no maximum
  const Tensor weights = exp(x - max(x));
  return {weights / sum(weights)};
}

std::vector<Tensor> gradient(const Node& node, const std::vector<Tensor>& dy) {
  const Tensor& y = node.outputs[0];
  return {y * (dy[0] - sum(dy[0] * y))};
}

const Op& softmax_op = register_op({.name = "softmax", .infer = infer, .expand = expand, .gradient = gradient});

}  // namespace

Tensor softmax(const Tensor& x) { return dispatch(softmax_op, {x})[0]; }

}  // namespace treadle
