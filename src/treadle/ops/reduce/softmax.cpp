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

/// An empty row has no maximum.
Tensor below_greatest(const Tensor& x) { return x.count() == 0 ? x : x - max(x); }

std::vector<Tensor> expand(const Node& node) {
  const Tensor weights = exp(below_greatest(node.inputs[0]));
  return {weights / sum(weights)};
}

std::vector<Tensor> expand_logarithm(const Node& node) {
  const Tensor shifted = below_greatest(node.inputs[0]);
  return {shifted - log(sum(exp(shifted)))};
}

std::vector<Tensor> gradient(const Node& node, const std::vector<Tensor>& dy) {
  const Tensor& y = node.outputs[0];
  return {y * (dy[0] - sum(dy[0] * y))};
}

const Op& softmax_op = register_op({.name = "softmax", .infer = infer, .expand = expand, .gradient = gradient});
const Op& log_softmax_op = register_op({.name = "log_softmax", .infer = infer, .expand = expand_logarithm});

}  // namespace

Tensor softmax(const Tensor& x) { return dispatch(softmax_op, {x})[0]; }

Tensor log_softmax(const Tensor& x) { return dispatch(log_softmax_op, {x})[0]; }

}  // namespace treadle
