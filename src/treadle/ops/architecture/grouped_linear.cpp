#include "treadle/ops/architecture/grouped_linear.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/ops/architecture/grouped_gradient.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/cost.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/gradient.h"
#include "treadle/ops/index/embedding.h"
#include "treadle/ops/index/sum_by_index.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/retry_contiguous.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor x = input(node, 0, "x").is(DType::f32).has_rank(2);
  input(node, 1, "choices").is(DType::i32).has_shape({x.size(0)});
  return {{{x.size(0), infer_stacked_linear(node, 2, node.get<int64_t>(), x.size(1))}}};
}

std::vector<Tensor> expand(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  const Tensor& x = node.inputs[0];
  const Tensor& bias = node.inputs[3];
  const Shape& shape = node.outputs[0].shape();
  const Tensor rows = rows_of_choices(node.inputs[1], shape[1]);
  const Tensor weights = embedding(node.inputs[2], rows.reshape({rows.count()}));
  const Tensor y = matmul(weights.reshape({shape[0], shape[1], x.size(1)}), x.unsqueeze(2)).reshape(shape);
  return {bias.defined() ? y + take(bias, rows) : y};
}

std::vector<Tensor> gradient(const Node& node, const std::vector<Tensor>& dy) {
  const Tensor& x = node.inputs[0];
  const Tensor& choices = node.inputs[1];
  const Tensor& weight = node.inputs[2];
  const auto count = node.get<int64_t>();
  return {if_needed(x, [&] { return grouped_input_gradient(dy[0], choices, weight, count); }),
          {},
          if_needed(weight, [&] { return grouped_weight_gradient(dy[0], choices, x, count); }),
          if_needed(node.inputs[3], [&] { return sum_by_index(dy[0], choices, count).reshape({-1}); })};
}

Cost cost(const Node& node) {
  const double unread = 1 - chosen_share(node.inputs[1].size(0), 1, node.get<int64_t>());
  return {.bytes = operand_bytes(node) - unread * static_cast<double>(node.inputs[2].bytes()),
          .operations = 2.0 * static_cast<double>(node.outputs[0].count() * node.inputs[0].size(1))};
}

const Op& grouped_linear_op =
    register_op({.name = "grouped_linear", .infer = infer, .expand = expand, .gradient = gradient, .cost = cost});

}  // namespace

int64_t infer_stacked_linear(const Node& node, size_t index, int64_t count, int64_t in) {
  const Tensor weight = input(node, index, "weight").is_weight().has_rank(2);
  if (count < 1 || weight.size(0) == 0 || weight.size(0) % count != 0 || weight.size(1) != in) {
    fail(ErrorKind::invalid_argument, "{}: weight is {}, which is no stack of {} matrices with rows of {}.",
         node.op->name, to_string(weight.shape()), count, in);
  }
  optional_input(node, index + 1, "bias").is(DType::f32).has_shape({weight.size(0)});
  return weight.size(0) / count;
}

double chosen_share(int64_t tokens, int64_t chosen, int64_t count) {
  const double missed = 1 - static_cast<double>(std::min(chosen, count)) / static_cast<double>(count);
  return 1 - std::pow(missed, static_cast<double>(tokens));
}

Tensor grouped_linear(const Tensor& x, const Tensor& choices, const StackedLinear& layers, int64_t count) {
  return dispatch(grouped_linear_op, {x, choices, layers.weight, layers.bias}, count)[0];
}

}  // namespace treadle
