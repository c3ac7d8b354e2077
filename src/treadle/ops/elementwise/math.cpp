#include "treadle/ops/elementwise/math.h"

#include <array>
#include <limits>
#include <numbers>

#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/complex.h"
#include "treadle/ops/elementwise/promotion.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/gradient.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Math function = node.get<Math>();
  const Argument checked = input(node, 0, function < Math::power ? "x" : "a");
  const Tensor a =
      function == Math::power ? checked.is({DType::f32, DType::f64, DType::i64}) : checked.is({DType::f32, DType::f64});
  if (function < Math::power) return {{a.shape(), a.dtype()}};
  const Tensor b = input(node, 1, "b").is(a.dtype());
  return {{broadcast_shape(node, a.shape(), b.shape()), a.dtype()}};
}

// Subtracting from zero leaves no negative zero.
Tensor magnitude(const Tensor& x) { return where(less_equal(x, 0), 0 - x, x); }

/// The derivative of y with respect to x.
Tensor slope(Math function, const Tensor& x, const Tensor& y) {
  switch (function) {
    case Math::abs: return sign(x);
    case Math::expm1: return y + 1;
    case Math::log1p: return 1 / (x + 1);
    case Math::log2: return std::numbers::log2e / x;
    case Math::log10: return std::numbers::log10e / x;
    case Math::tan: return y * y + 1;
    case Math::asin: return 1 / sqrt((1 - x) * (1 + x));
    case Math::acos: return -1 / sqrt((1 - x) * (1 + x));
    case Math::atan: return 1 / (x * x + 1);
    case Math::sinh: return cosh(x);
    case Math::cosh: return sinh(x);
    default: return fresh_zeros({{}, x.dtype()}, x.backend());  // the ways to round
  }
}

Tensor partial_slope(const Node& node, bool first) {
  const Tensor& a = node.inputs[0];
  const Tensor& b = node.inputs[1];
  const Tensor& y = node.outputs[0];
  switch (node.get<Math>()) {
    case Math::power: return first ? where(equal(b, 0), 0, b * power(a, b - 1)) : where(equal(a, 0), 0, y * log(a));
    case Math::atan2: return (first ? b : -a) / (a * a + b * b);
    default: return where(equal(y, 0), 0, (first ? a : b) / y);
  }
}

std::vector<Tensor> gradient(const Node& node, const std::vector<Tensor>& dy) {
  if (node.inputs.size() == 1) return {dy[0] * slope(node.get<Math>(), node.inputs[0], node.outputs[0])};
  return {if_needed(node.inputs[0], [&] { return dy[0] * partial_slope(node, true); }),
          if_needed(node.inputs[1], [&] { return dy[0] * partial_slope(node, false); })};
}

const Op* define(std::string_view name, std::vector<Tensor> (*expand)(const Node&) = nullptr) {
  return &register_op({.name = name, .infer = infer, .expand = expand, .gradient = gradient});
}

// In the order of Math.
const std::array ops = {define("abs", [](const Node& node) { return std::vector{magnitude(node.inputs[0])}; }),
                        define("floor"),
                        define("ceil"),
                        define("round"),
                        define("trunc"),
                        define("expm1"),
                        define("log1p"),
                        define("log2"),
                        define("log10"),
                        define("tan"),
                        define("asin"),
                        define("acos"),
                        define("atan"),
                        define("sinh"),
                        define("cosh"),
                        define("power"),
                        define("atan2"),
                        define("hypot")};

const Op& op_of(Math function) { return *ops[static_cast<size_t>(function)]; }

Tensor apply(Math function, const Tensor& x) {
  const DType dtype = fractional(x.dtype());
  if (dtype != x.dtype() && function <= Math::trunc) return x;
  return converted(dispatch(op_of(function), {converted(x, computed_in(dtype))}, function)[0], dtype);
}

Tensor apply(Math function, const Operand& a, const Operand& b) {
  const auto [x, y] = promoted(op_of(function).name, a, b, tensor_dtype(a, b));
  if (function == Math::power && is_complex(x.dtype())) {
    return where(equal(x, 0), equal(y, 0), exp(y * log(x)));
  }
  const DType dtype = function == Math::power ? x.dtype() : fractional(x.dtype());
  const DType wide = fractional(dtype) == dtype ? computed_in(dtype) : DType::i64;
  return narrowed(dispatch(op_of(function), {converted(x, wide), converted(y, wide)}, function)[0], dtype);
}

}  // namespace

Tensor abs(const Tensor& x) {
  if (is_complex(x.dtype())) return hypot(real(x), imaginary(x));
  return is_integer(x.dtype()) ? magnitude(x) : apply(Math::abs, x);
}

Tensor sign(const Tensor& x) {
  const Tensor wide = widened(x);
  const Tensor signs = cast(greater(wide, 0), wide.dtype()) - cast(less(wide, 0), wide.dtype());
  return converted(is_real(x.dtype()) ? where(is_nan(wide), wide, signs) : signs, x.dtype());
}

Tensor square(const Tensor& x) { return x * x; }
Tensor clip(const Tensor& x, const Operand& low, const Operand& high) { return minimum(maximum(x, low), high); }

Tensor floor(const Tensor& x) { return apply(Math::floor, x); }
Tensor ceil(const Tensor& x) { return apply(Math::ceil, x); }
Tensor round(const Tensor& x) { return apply(Math::round, x); }
Tensor trunc(const Tensor& x) { return apply(Math::trunc, x); }
Tensor expm1(const Tensor& x) { return apply(Math::expm1, x); }
Tensor log1p(const Tensor& x) { return apply(Math::log1p, x); }
Tensor log2(const Tensor& x) { return apply(Math::log2, x); }
Tensor log10(const Tensor& x) { return apply(Math::log10, x); }
Tensor tan(const Tensor& x) { return apply(Math::tan, x); }
Tensor asin(const Tensor& x) { return apply(Math::asin, x); }
Tensor acos(const Tensor& x) { return apply(Math::acos, x); }
Tensor atan(const Tensor& x) { return apply(Math::atan, x); }
Tensor sinh(const Tensor& x) { return apply(Math::sinh, x); }
Tensor cosh(const Tensor& x) { return apply(Math::cosh, x); }
Tensor power(const Operand& base, const Operand& exponent) { return apply(Math::power, base, exponent); }
Tensor atan2(const Operand& y, const Operand& x) { return apply(Math::atan2, y, x); }
Tensor hypot(const Operand& a, const Operand& b) { return apply(Math::hypot, a, b); }

Tensor not_equal(const Operand& a, const Operand& b) { return logical_not(equal(a, b)); }
Tensor logical_not(const Tensor& x) { return equal(x, 0); }
Tensor logical_xor(const Tensor& a, const Tensor& b) { return not_equal(logical_not(a), logical_not(b)); }
Tensor is_nan(const Tensor& x) { return not_equal(x, x); }

Tensor is_infinite(const Tensor& x) {
  if (is_complex(x.dtype())) return logical_or(is_infinite(real(x)), is_infinite(imaginary(x)));
  return equal(abs(x), std::numeric_limits<double>::infinity());
}

// Only an infinity or a NaN differs from itself by something other than zero.
Tensor is_finite(const Tensor& x) { return equal(x - widened(x), 0); }

Tensor is_close(const Tensor& a, const Tensor& b, double relative, double absolute) {
  const Tensor wide = converted(b, computed_in(fractional(b.dtype())));
  const Tensor near = less_equal(abs(a - wide), abs(wide) * relative + absolute);
  return logical_or(equal(a, b), logical_and(near, is_finite(b)));
}

}  // namespace treadle
