#include "treadle/ops/inference/sampling_rules.h"

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/index/argsort.h"
#include "treadle/ops/index/put.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/inference/sample.h"
#include "treadle/ops/reduce/cumsum.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {

Tensor check_filters(const Node& node) {
  Tensor logits = input(node, 0, "logits").is(DType::f32).has_rank(2);
  if (logits.size(1) == 0) {
    fail(ErrorKind::invalid_argument, "{}: logits is {}, which has no token to choose.", node.op->name,
         to_string(logits));
  }
  const Shape rows = {logits.size(0)};
  input(node, 1, "temperature").is(DType::f32).has_shape(rows);
  input(node, 2, "top_k").is(DType::i32).has_shape(rows);
  input(node, 3, "top_p").is(DType::f32).has_shape(rows);
  input(node, 4, "min_p").is(DType::f32).has_shape(rows);
  return logits;
}

Tensor kept_weights(const Node& node) {
  const Tensor& logits = node.inputs[0];
  const auto column = [&](int index) { return node.inputs[index].unsqueeze(1); };
  const SamplingControls controls = {column(1), column(2), column(3), column(4)};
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

Tensor draw_from(const Tensor& weights, const Tensor& draws) {
  const Tensor running = cumsum(weights);
  const Tensor total = running.slice(1, weights.size(1) - 1, weights.size(1));
  // A parallel running sum may rise by a rounding error at a weight of 0.
  return argmax(cast(logical_and(greater(running, draws * total), greater(weights, 0)), DType::i32));
}

Tensor is_finite_row(const Tensor& logits) { return equal(sum(logits * 0), 0); }  // an infinity times 0 is NaN

}  // namespace treadle
