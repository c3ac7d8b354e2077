#include "treadle/ops/inference/expected_tokens.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/shape/constant.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor rates = input(node, 0, "rates").is(DType::f32).has_rank(2);
  return {{{rates.size(0)}, DType::f32}};
}

std::vector<Tensor> expand(const Node& node) {
  const Tensor& rates = node.inputs[0];
  Tensor tokens = full({{rates.size(0), 1}}, 1, rates.backend());
  for (int64_t at = rates.size(1); at > 0; --at) tokens = tokens * rates.slice(1, at - 1, at) + 1;  // Horner's rule
  return {tokens.reshape({rates.size(0)})};
}

const Op& expected_tokens_op = register_op({.name = "expected_tokens", .infer = infer, .expand = expand});

}  // namespace

Tensor expected_tokens(const Tensor& rates) { return dispatch(expected_tokens_op, {rates})[0]; }

}  // namespace treadle
