#include "treadle/ops/inference/sample.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/cost.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/inference/sampling_rules.h"
#include "treadle/ops/reduce/reduce.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Shape rows = {check_filters(node).size(0)};
  input(node, 5, "draws").is(DType::f32).has_shape(rows);
  return {{rows, DType::i32}};
}

std::vector<Tensor> expand(const Node& node) {
  const Tensor& logits = node.inputs[0];
  const Tensor drawn = draw_from(kept_weights(node), node.inputs[5].unsqueeze(1));
  const Tensor token = where(greater(node.inputs[1].unsqueeze(1), 0), drawn, argmax(logits));
  return {where(is_finite_row(logits), token, non_finite_row).reshape({logits.size(0)})};
}

/// Greedy choice is the least work: one comparison for each logit.
Cost cost(const Node& node) {
  return {.bytes = operand_bytes(node), .operations = static_cast<double>(node.inputs[0].count())};
}

const Op& sample_op = register_op({.name = "sample", .infer = infer, .expand = expand, .cost = cost});

}  // namespace

Tensor sample(const Tensor& logits, const SamplingControls& controls) {
  return dispatch(sample_op,
                  {logits, controls.temperature, controls.top_k, controls.top_p, controls.min_p, controls.draws})[0];
}

}  // namespace treadle
