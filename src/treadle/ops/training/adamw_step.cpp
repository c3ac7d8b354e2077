#include "treadle/ops/training/adamw_step.h"

#include <cmath>

#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/ops/training/overwrite.h"

namespace treadle {
namespace {

Tensor rate(const Tensor& rates, int index) { return rates.slice(0, index, index + 1).reshape({}); }

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor values = input(node, 0, "values").is(DType::f32).is_contiguous();
  input(node, 1, "first").is(DType::f32).has_shape(values.shape()).is_contiguous();
  input(node, 2, "second").is(DType::f32).has_shape(values.shape()).is_contiguous();
  input(node, 3, "gradient").is(DType::f32).has_shape(values.shape());
  input(node, 4, "rates").is(DType::f32).has_shape({4}).is_contiguous();
  return {};
}

std::vector<Tensor> expand(const Node& node) {
  const std::vector<Tensor>& in = node.inputs;
  const Tensor direction = adamw_direction(in[0], in[1], in[2], in[3], in[4], node.get<AdamWAttributes>());
  overwrite(in[0], in[0] - rate(in[4], 0) * direction);
  return {};
}

Cost cost(const Node& node) {
  const Tensor& values = node.inputs[0];
  return {.bytes = 7.0 * static_cast<double>(values.bytes()), .operations = 16.0 * static_cast<double>(values.count())};
}

const Op& adamw_step_op =
    register_op({.name = "adamw_step", .infer = infer, .expand = expand, .cost = cost, .writes = {0, 1, 2}});

}  // namespace

Tensor bias_correction(double beta, const Tensor& number) {
  const Tensor half = tanh(number * (-std::log(beta) / 2));  // 1 - exp(-x) = 2 tanh(x / 2) / (1 + tanh(x / 2))
  return 2 * half / (1 + half);
}

Tensor adamw_rates(const Tensor& learning_rate, const Tensor& scale, const Tensor& number,
                   const AdamWAttributes& attributes) {
  return concatenate(
      {learning_rate.reshape({1}), scale.reshape({1}), bias_correction(attributes.beta1, number).reshape({1}),
       bias_correction(attributes.beta2, number).reshape({1})},
      0);
}

void adamw_step(const Tensor& values, const Tensor& first, const Tensor& second, const Tensor& gradient,
                const Tensor& rates, const AdamWAttributes& attributes) {
  const bool shared = gradient.storage() == values.storage();
  dispatch(adamw_step_op, {values, first, second, shared ? copy(gradient) : contiguous(gradient), rates}, attributes);
}

Tensor adamw_direction(const Tensor& values, const Tensor& first, const Tensor& second, const Tensor& gradient,
                       const Tensor& rates, const AdamWAttributes& attributes) {
  const Tensor scaled = gradient * rate(rates, 1);
  overwrite(first, attributes.beta1 * first + (1 - attributes.beta1) * scaled);
  overwrite(second, attributes.beta2 * second + (1 - attributes.beta2) * scaled * scaled);
  const Tensor direction = first / rate(rates, 2) / (sqrt(second / rate(rates, 3)) + attributes.epsilon);
  return attributes.weight_decay == 0 ? direction : direction + attributes.weight_decay * values;
}

}  // namespace treadle
