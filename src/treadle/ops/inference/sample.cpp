#include "treadle/ops/inference/sample.h"

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/cost.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/index/argsort.h"
#include "treadle/ops/index/put.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/reduce/cumsum.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor logits = input(node, 0, "logits").is(DType::f32).has_rank(2);
  if (logits.size(1) == 0) {
    fail(ErrorKind::invalid_argument, "sample: logits is {}, which has no token to choose.", to_string(logits));
  }
  const Shape rows = {logits.size(0)};
  input(node, 1, "temperature").is(DType::f32).has_shape(rows);
  input(node, 2, "top_k").is(DType::i32).has_shape(rows);
  input(node, 3, "top_p").is(DType::f32).has_shape(rows);
  input(node, 4, "min_p").is(DType::f32).has_shape(rows);
  input(node, 5, "draws").is(DType::f32).has_shape(rows);
  return {{rows, DType::i32}};
}

/// The weight of each token, or 0 where a filter drops it. The controls are columns, [rows, 1].
Tensor kept_weights(const Tensor& logits, const SamplingControls& controls) {
  const auto vocabulary = static_cast<double>(logits.size(1));
  const Tensor order = argsort(logits, SortOrder::descending);
  const Tensor ranked = take_along(logits, order);
  Tensor weights = exp((ranked - ranked.slice(1, 0, 1)) / controls.temperature);

  const Tensor k = where(greater(controls.top_k, 0), minimum(controls.top_k, vocabulary), vocabulary);
  weights = where(greater_equal(ranked, take_along(ranked, k - 1)), weights, 0);

  const Tensor is_first = equal(arange(logits.size(1), logits.backend()), 0);
  const Tensor in_nucleus = less(cumsum(weights) - weights, controls.top_p * sum(weights));
  weights = where(logical_or(logical_or(is_first, in_nucleus), greater_equal(controls.top_p, 1)), weights, 0);

  weights = where(greater_equal(weights, controls.min_p), weights, 0);

  Tensor by_id = full({logits.shape()}, 0, logits.backend());
  put_along(by_id, order, weights);
  return by_id;
}

std::vector<Tensor> expand(const Node& node) {
  const Tensor& logits = node.inputs[0];
  const auto column = [&](int index) { return node.inputs[index].unsqueeze(1); };
  const SamplingControls controls = {column(1), column(2), column(3), column(4), column(5)};

  const Tensor running = cumsum(kept_weights(logits, controls));
  const Tensor total = running.slice(1, logits.size(1) - 1, logits.size(1));
  const Tensor drawn = argmax(cast(greater(running, controls.draws * total), DType::i32));
  const Tensor token = where(greater(controls.temperature, 0), drawn, argmax(logits));
  const Tensor finite = equal(sum(logits * 0), 0);  // an infinity times 0 is NaN
  return {where(finite, token, non_finite_row).reshape({logits.size(0)})};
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
