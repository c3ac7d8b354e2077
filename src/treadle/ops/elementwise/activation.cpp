#include "treadle/ops/elementwise/activation.h"

#include <numbers>

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/activation_gradient.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/retry_contiguous.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor x = input(node, 0, "x").is(DType::f32);
  optional_input(node, 1, "up").is(DType::f32).has_shape(x.shape());
  return {{x.shape()}};
}

Tensor apply(Activation function, const Tensor& x) {
  constexpr double root_of_two_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  switch (function) {
    case Activation::silu: return x / (1 + exp(-x));
    case Activation::gelu: return 0.5 * x * (1 + erf(x / std::numbers::sqrt2));
    case Activation::gelu_tanh: return 0.5 * x * (1 + tanh(root_of_two_over_pi * (x + 0.044715 * x * x * x)));
    case Activation::relu: return maximum(x, 0);
    case Activation::sigmoid: return 1 / (1 + exp(-x));
  }
  fail(ErrorKind::invalid_argument, "activation: {} is no Activation.", static_cast<int>(function));
}

std::vector<Tensor> expand(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  const Tensor y = apply(node.get<Activation>(), node.inputs[0]);
  const Tensor& up = node.inputs[1];
  return {up.defined() ? y * up : y};
}

std::vector<Tensor> gradient(const Node& node, const std::vector<Tensor>& dy) {
  return activation_gradient(node.inputs[0], node.get<Activation>(), node.inputs[1], dy[0]);
}

const Op& activation_op = register_op({.name = "activation", .infer = infer, .expand = expand, .gradient = gradient});

}  // namespace

Tensor activate(const Tensor& x, Activation function, const Tensor& up) {
  return dispatch(activation_op, {x, up}, function)[0];
}

}  // namespace treadle
