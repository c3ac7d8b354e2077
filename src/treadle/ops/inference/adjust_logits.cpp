#include "treadle/ops/inference/adjust_logits.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/index/put.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor logits = input(node, 0, "logits").is(DType::f32).has_rank(2);
  const Tensor ids = input(node, 1, "ids").is(DType::i32).has_rows_of(logits);
  input(node, 2, "biases").is(DType::f32).has_shape(ids.shape());
  input(node, 3, "prompt_counts").is(DType::i32).has_shape(ids.shape());
  input(node, 4, "output_counts").is(DType::i32).has_shape(ids.shape());
  input(node, 5, "penalties").is(DType::f32).has_shape({logits.size(0), 3});
  return {{logits.shape(), DType::f32}};
}

std::vector<Tensor> expand(const Node& node) {
  const Tensor& logits = node.inputs[0];
  const Tensor& ids = node.inputs[1];
  const Tensor& biases = node.inputs[2];
  const Tensor& prompt_counts = node.inputs[3];
  const Tensor& output_counts = node.inputs[4];
  const Tensor repetition = node.inputs[5].slice(1, 0, 1);
  const Tensor frequency = node.inputs[5].slice(1, 1, 2);
  const Tensor presence = node.inputs[5].slice(1, 2, 3);

  // The padding of the lists reads and writes one extra column.
  const Tensor result = concatenate({logits, full({{logits.size(0), 1}}, 0, logits.backend())}, 1);
  const auto extra = static_cast<double>(logits.size(1));
  const Tensor places = where(logical_and(greater_equal(ids, 0), less(ids, extra)), ids, extra);

  Tensor x = take_along(result, places) + biases;
  x = where(greater(prompt_counts + output_counts, 0), where(less(x, 0), x * repetition, x / repetition), x);
  x = where(greater(output_counts, 0), x - (cast(output_counts, DType::f32) * frequency + presence), x);
  put_along(result, places, x);
  return {contiguous(result.slice(1, 0, logits.size(1)))};
}

const Op& adjust_logits_op = register_op({.name = "adjust_logits", .infer = infer, .expand = expand});

}  // namespace

Tensor adjust_logits(const Tensor& logits, const LogitAdjustments& adjustments) {
  return dispatch(adjust_logits_op, {logits, adjustments.ids, adjustments.biases, adjustments.prompt_counts,
                                     adjustments.output_counts, adjustments.penalties})[0];
}

}  // namespace treadle
