#include "treadle/ops/elementwise/unary.h"

#include <array>
#include <numbers>

#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/complex.h"
#include "treadle/ops/elementwise/promotion.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor x = input(node, 0, "x").is({DType::f32, DType::f64});
  return {{x.shape(), x.dtype()}};
}

std::vector<Tensor> gradient(const Node& node, const std::vector<Tensor>& dy) {
  const Tensor& x = node.inputs[0];
  const Tensor& y = node.outputs[0];
  switch (node.get<Unary>()) {
    case Unary::exp: return {dy[0] * y};
    case Unary::log: return {dy[0] / x};
    case Unary::sqrt: return {dy[0] / (2 * y)};
    case Unary::tanh: return {dy[0] * (1 - y * y)};
    case Unary::erf: return {dy[0] * (2 * std::numbers::inv_sqrtpi * exp(-x * x))};
    case Unary::sin: return {dy[0] * cos(x)};
    case Unary::cos: return {dy[0] * -sin(x)};
  }
  return {};
}

const Op* define(std::string_view name) { return &register_op({.name = name, .infer = infer, .gradient = gradient}); }

// In the order of Unary.
const std::array ops = {define("exp"), define("log"), define("sqrt"), define("tanh"),
                        define("erf"), define("sin"), define("cos")};

Tensor apply(Unary function, const Tensor& x) {
  const Op& op = *ops[static_cast<size_t>(function)];
  if (is_complex(x.dtype())) return complex_unary(function, op.name, x);
  const DType dtype = fractional(x.dtype());
  return converted(dispatch(op, {converted(x, computed_in(dtype))}, function)[0], dtype);
}

}  // namespace

Tensor exp(const Tensor& x) { return apply(Unary::exp, x); }
Tensor log(const Tensor& x) { return apply(Unary::log, x); }
Tensor sqrt(const Tensor& x) { return apply(Unary::sqrt, x); }
Tensor tanh(const Tensor& x) { return apply(Unary::tanh, x); }
Tensor erf(const Tensor& x) { return apply(Unary::erf, x); }
Tensor sin(const Tensor& x) { return apply(Unary::sin, x); }
Tensor cos(const Tensor& x) { return apply(Unary::cos, x); }

}  // namespace treadle
