#include "treadle/ops/elementwise/activation_gradient.h"

#include <numbers>

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/retry_contiguous.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor x = input(node, 0, "x").is(DType::f32);
  optional_input(node, 1, "up").is(DType::f32).has_shape(x.shape());
  input(node, 2, "gradient").is(DType::f32).has_shape(x.shape());
  return std::vector<TensorSpec>(node.inputs[1].defined() ? 2 : 1, {x.shape()});
}

Tensor slope(Activation function, const Tensor& x) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  const auto logistic = [](const Tensor& u) { return activate(u, Activation::sigmoid); };
  // Of x * logistic(u), given x times u's derivative.
  const auto gated = [&](const Tensor& u, const Tensor& growth) { return logistic(u) * (1 + growth * logistic(-u)); };
  switch (function) {
    case Activation::silu: return gated(x, x);
    case Activation::gelu: return 0.5 * (1 + erf(x / sqrt2)) + x * exp(-0.5 * x * x) * (inv_sqrtpi / sqrt2);
    case Activation::gelu_tanh: {
      const Tensor cubic = 0.044715 * x * x * x;
      return gated(2 * sqrt2 * inv_sqrtpi * (x + cubic), 2 * sqrt2 * inv_sqrtpi * (x + 3 * cubic));
    }
    case Activation::relu: return where(greater(x, 0), 1, 0);
    case Activation::sigmoid: return logistic(x) * logistic(-x);
  }
  fail(ErrorKind::invalid_argument, "activation_gradient: {} is no Activation.", static_cast<int>(function));
}

std::vector<Tensor> expand(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  const auto function = node.get<Activation>();
  const Tensor& up = node.inputs[1];
  const Tensor of_x = node.inputs[2] * slope(function, node.inputs[0]);
  if (!up.defined()) return {of_x};
  return {of_x * up, activate(node.inputs[0], function, node.inputs[2])};
}

const Op& activation_gradient_op = register_op({.name = "activation_gradient", .infer = infer, .expand = expand});

}  // namespace

std::vector<Tensor> activation_gradient(const Tensor& x, Activation function, const Tensor& up,
                                        const Tensor& gradient) {
  return dispatch(activation_gradient_op, {x, up, gradient}, function);
}

}  // namespace treadle
