#include "treadle/ops/quantization/channel_scores.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/shape/constant.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor x = input(node, 0, "x").is(DType::f32).has_rank(2);
  optional_input(node, 1, "weights").is(DType::f32).has_shape({x.size(0)});
  return {{{x.size(1)}}};
}

std::vector<Tensor> expand(const Node& node) {
  const Tensor& x = node.inputs[0];
  const Tensor weights = node.inputs[1].defined() ? node.inputs[1] : full({{x.size(0)}}, 1, x.backend());
  return {matmul(weights.unsqueeze(0), x * x).reshape({x.size(1)})};
}

const Op& channel_scores_op = register_op({.name = "channel_scores", .infer = infer, .expand = expand});

}  // namespace

Tensor channel_scores(const Tensor& x, const Tensor& weights) { return dispatch(channel_scores_op, {x, weights})[0]; }

}  // namespace treadle
