#include "treadle/ops/architecture/grouped_gradient.h"

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/cost.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/index/embedding.h"
#include "treadle/ops/index/sum_by_index.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/retry_contiguous.h"
#include "treadle/ops/shape/constant.h"

namespace treadle {
namespace {

/// The number of rows in the stack.
int64_t check_choices(const Node& node) {
  const Tensor gradient = input(node, 0, "gradient").is(DType::f32).has_rank(2);
  input(node, 1, "choices").is(DType::i32).has_shape({gradient.size(0)});
  const auto count = node.get<int64_t>();
  if (count < 1) fail(ErrorKind::invalid_argument, "{}: the count is {} but must be 1 or more.", node.op->name, count);
  return count * gradient.size(1);
}

std::vector<TensorSpec> infer_input(const Node& node) {
  const int64_t stacked = check_choices(node);
  const Tensor weight = input(node, 2, "weight").is_weight().has_rank(2);
  input(node, 2, "weight").has_shape({stacked, weight.size(1)});
  return {{{node.inputs[0].size(0), weight.size(1)}}};
}

std::vector<TensorSpec> infer_weight(const Node& node) {
  const int64_t stacked = check_choices(node);
  const Tensor x = input(node, 2, "x").is(DType::f32).has_rows_of(node.inputs[0]);
  return {{{stacked, x.size(1)}}};
}

std::vector<Tensor> expand_input(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  const Tensor& gradient = node.inputs[0];
  const Shape& shape = node.outputs[0].shape();
  const Tensor rows = rows_of_choices(node.inputs[1], gradient.size(1));
  const Tensor layers = embedding(node.inputs[2], rows.reshape({rows.count()}));
  return {matmul(gradient.unsqueeze(1), layers.reshape({shape[0], gradient.size(1), shape[1]})).reshape(shape)};
}

std::vector<Tensor> expand_weight(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  const Tensor each = node.inputs[0].unsqueeze(2) * node.inputs[2].unsqueeze(1);
  return {sum_by_index(each, node.inputs[1], node.get<int64_t>()).reshape(node.outputs[0].shape())};
}

Cost cost(const Node& node) {
  return {.bytes = operand_bytes(node),
          .operations = 2.0 * static_cast<double>(node.inputs[0].count() * node.inputs[2].size(1))};
}

const Op& input_op =
    register_op({.name = "grouped_input_gradient", .infer = infer_input, .expand = expand_input, .cost = cost});
const Op& weight_op =
    register_op({.name = "grouped_weight_gradient", .infer = infer_weight, .expand = expand_weight, .cost = cost});

}  // namespace

Tensor grouped_input_gradient(const Tensor& gradient, const Tensor& choices, const Tensor& weight, int64_t count) {
  return dispatch(input_op, {gradient, choices, weight}, count)[0];
}

Tensor grouped_weight_gradient(const Tensor& gradient, const Tensor& choices, const Tensor& x, int64_t count) {
  return dispatch(weight_op, {gradient, choices, x}, count)[0];
}

Tensor rows_of_choices(const Tensor& choices, int64_t out) {
  return choices.unsqueeze(1) * static_cast<double>(out) + arange(out, choices.backend());
}

}  // namespace treadle
