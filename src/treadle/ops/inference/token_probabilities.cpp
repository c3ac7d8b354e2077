#include "treadle/ops/inference/token_probabilities.h"

#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/inference/sampling_rules.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/shape/constant.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) { return {{check_filters(node).shape(), DType::f32}}; }

std::vector<Tensor> expand(const Node& node) {
  const Tensor& logits = node.inputs[0];
  const Tensor weights = kept_weights(node);
  const Tensor greedy = where(equal(arange(logits.size(1), logits.backend()), argmax(logits)), 1, 0);
  const Tensor probabilities = where(greater(node.inputs[1].unsqueeze(1), 0), weights / sum(weights), greedy);
  return {where(is_finite_row(logits), probabilities, 0)};
}

const Op& token_probabilities_op = register_op({.name = "token_probabilities", .infer = infer, .expand = expand});

}  // namespace

Tensor token_probabilities(const Tensor& logits, const SamplingControls& controls) {
  return dispatch(token_probabilities_op,
                  {logits, controls.temperature, controls.top_k, controls.top_p, controls.min_p})[0];
}

}  // namespace treadle
