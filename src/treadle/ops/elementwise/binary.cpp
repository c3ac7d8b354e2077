#include "treadle/ops/elementwise/binary.h"

#include <array>

#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/complex.h"
#include "treadle/ops/elementwise/promotion.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/gradient.h"

namespace treadle {
namespace {

template <DType... accepted>
std::vector<TensorSpec> infer(const Node& node) {
  const Tensor a = input(node, 0, "a").is({accepted...});
  const Tensor b = input(node, 1, "b").is(a.dtype());
  return {{broadcast_shape(node, a.shape(), b.shape()), a.dtype()}};
}

constexpr auto infer_numbers = infer<DType::f32, DType::f64, DType::i32, DType::i64>;

std::vector<TensorSpec> infer_comparison(const Node& node) { return {{infer_numbers(node)[0].shape, DType::boolean}}; }

/// The share of `dy` for the operand that is chosen where `wins` holds. Equal operands get half each.
Tensor share_of(const Tensor& dy, const Tensor& wins, const Node& node) {
  return where(equal(node.inputs[0], node.inputs[1]), dy * 0.5, where(wins, dy, 0));
}

Tensor gradient_for(bool first, const Node& node, const Tensor& dy) {
  const Tensor& own = node.inputs[first ? 0 : 1];
  const Tensor& other = node.inputs[first ? 1 : 0];
  switch (node.get<Binary>()) {
    case Binary::add: return dy;
    case Binary::subtract: return first ? dy : -sum_to(dy, own.shape());
    case Binary::multiply: return dy * other;
    case Binary::divide: return first ? dy / other : -sum_to(dy * node.outputs[0], own.shape()) / own;
    case Binary::maximum: return share_of(dy, less(other, own), node);
    case Binary::minimum: return share_of(dy, less(own, other), node);
    case Binary::floor_divide: return fresh_zeros({own.shape(), dy.dtype()}, dy.backend());
    case Binary::remainder: return first ? dy : -dy * floor_divide(other, own);
    default: return {};
  }
}

std::vector<Tensor> gradient(const Node& node, const std::vector<Tensor>& dy) {
  return {if_needed(node.inputs[0], [&] { return gradient_for(true, node, dy[0]); }),
          if_needed(node.inputs[1], [&] { return gradient_for(false, node, dy[0]); })};
}

// In the order of Binary.
const std::array ops = {
    &register_op({.name = "add", .infer = infer_numbers, .gradient = gradient}),
    &register_op({.name = "subtract", .infer = infer_numbers, .gradient = gradient}),
    &register_op({.name = "multiply", .infer = infer_numbers, .gradient = gradient}),
    &register_op({.name = "maximum", .infer = infer_numbers, .gradient = gradient}),
    &register_op({.name = "minimum", .infer = infer_numbers, .gradient = gradient}),
    &register_op({.name = "divide", .infer = infer<DType::f32, DType::f64>, .gradient = gradient}),
    &register_op({.name = "floor_divide", .infer = infer<DType::f64, DType::i32, DType::i64>, .gradient = gradient}),
    &register_op({.name = "remainder", .infer = infer<DType::f64, DType::i32, DType::i64>, .gradient = gradient}),
    &register_op({.name = "equal", .infer = infer_comparison}),
    &register_op({.name = "less", .infer = infer_comparison}),
    &register_op({.name = "less_equal", .infer = infer_comparison}),
    &register_op({.name = "logical_and", .infer = infer<DType::boolean>}),
    &register_op({.name = "logical_or", .infer = infer<DType::boolean>}),
};

bool is_comparison(Binary function) { return function >= Binary::equal && function <= Binary::less_equal; }

/// The least dtype of the operands. A number need not fit a narrow tensor that it only divides or is compared with.
DType least_dtype(Binary function, const Operand& a, const Operand& b) {
  const DType dtype = tensor_dtype(a, b);
  if (a.tensor().defined() && b.tensor().defined()) {
    const DType both = promote(dtype, b.tensor().dtype());
    return function == Binary::divide ? fractional(both) : both;
  }
  if (function == Binary::divide) return fractional(dtype);
  return is_comparison(function) && !is_real(dtype) ? computed_in(dtype) : dtype;
}

Tensor apply(Binary function, const Operand& a, const Operand& b) {
  const Op& op = *ops[static_cast<size_t>(function)];
  const auto run = [&](const Tensor& x, const Tensor& y, DType dtype) {
    return dispatch(op, {converted(x, dtype), converted(y, dtype)}, function)[0];
  };
  if (function >= Binary::logical_and) return run(a.tensor(), b.tensor(), DType::boolean);
  const auto [x, y] = promoted(op.name, a, b, least_dtype(function, a, b));
  const DType dtype = x.dtype();
  if (is_complex(dtype) && y.defined()) return complex_binary(function, op.name, x, y);
  const bool floors = function == Binary::floor_divide || function == Binary::remainder;
  const Tensor result = run(x, y, floors && is_real(dtype) ? DType::f64 : computed_in(dtype));
  return is_comparison(function) ? result : narrowed(result, dtype);
}

}  // namespace

Tensor operator+(const Operand& a, const Operand& b) { return apply(Binary::add, a, b); }
Tensor operator-(const Operand& a, const Operand& b) { return apply(Binary::subtract, a, b); }
Tensor operator*(const Operand& a, const Operand& b) { return apply(Binary::multiply, a, b); }
Tensor operator-(const Tensor& x) { return x.dtype() == DType::u8 ? 0 - x : x * -1; }
Tensor maximum(const Operand& a, const Operand& b) { return apply(Binary::maximum, a, b); }
Tensor minimum(const Operand& a, const Operand& b) { return apply(Binary::minimum, a, b); }
Tensor operator/(const Operand& a, const Operand& b) { return apply(Binary::divide, a, b); }
Tensor floor_divide(const Operand& a, const Operand& b) { return apply(Binary::floor_divide, a, b); }
Tensor remainder(const Operand& a, const Operand& b) { return apply(Binary::remainder, a, b); }
Tensor equal(const Operand& a, const Operand& b) { return apply(Binary::equal, a, b); }
Tensor less(const Operand& a, const Operand& b) { return apply(Binary::less, a, b); }
Tensor less_equal(const Operand& a, const Operand& b) { return apply(Binary::less_equal, a, b); }
Tensor logical_and(const Tensor& a, const Tensor& b) { return apply(Binary::logical_and, a, b); }
Tensor logical_or(const Tensor& a, const Tensor& b) { return apply(Binary::logical_or, a, b); }

}  // namespace treadle
