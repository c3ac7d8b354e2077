#include "treadle/ops/reduce/log_softmax.h"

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
  const Tensor shifted = x - max(x);
  return {shifted - log(sum(exp(shifted)))};
}

const Op& log_softmax_op = register_op({.name = "log_softmax", .infer = infer, .expand = expand});

}  // namespace

Tensor log_softmax(const Tensor& x) { return dispatch(log_softmax_op, {x})[0]; }

}  // namespace treadle
