#include "treadle/ops/elementwise/unary.h"

#include <array>

#include "treadle/ops/checks.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor x = input(node, 0, "x").is(DType::f32);
  return {{x.shape()}};
}

const Op* define(std::string_view name) { return &register_op({.name = name, .infer = infer}); }

// In the order of Unary.
const std::array ops = {define("exp"), define("log"), define("sqrt"), define("tanh"),
                        define("erf"), define("sin"), define("cos")};

Tensor apply(Unary function, const Tensor& x) {
  return dispatch(*ops[static_cast<size_t>(function)], {x}, function)[0];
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
