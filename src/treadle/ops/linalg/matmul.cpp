#include "treadle/ops/linalg/matmul.h"

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/cost.h"
#include "treadle/ops/elementwise/complex.h"
#include "treadle/ops/elementwise/promotion.h"
#include "treadle/ops/gradient.h"
#include "treadle/ops/shape/arrange.h"

namespace treadle {
namespace {

Shape leading_dimensions(const Tensor& x) { return {x.shape().begin(), x.shape().end() - 2}; }

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor a = input(node, 0, "a").is({DType::f32, DType::f64, DType::i64}).has_rank_at_least(2);
  const Tensor b = input(node, 1, "b").is(a.dtype()).has_rank_at_least(2);
  if (a.size(-1) != b.size(-2)) {
    fail(ErrorKind::invalid_argument, "matmul: a is {} but b is {}; a must have as many columns as b has rows.",
         to_string(a.shape()), to_string(b.shape()));
  }
  Shape shape = broadcast_shape(node, leading_dimensions(a), leading_dimensions(b));
  shape.push_back(a.size(-2));
  shape.push_back(b.size(-1));
  return {{shape, a.dtype()}};
}

std::vector<Tensor> gradient(const Node& node, const std::vector<Tensor>& dy) {
  const Tensor& a = node.inputs[0];
  const Tensor& b = node.inputs[1];
  const auto for_b = [&] {
    if (b.rank() > 2 || !a.is_contiguous() || dy[0].count() == 0 || a.count() == 0)
      return matmul(a.transpose(-2, -1), dy[0]);
    // One matrix for the whole batch: the product itself sums over it.
    return matmul(a.reshape({-1, a.size(-1)}).transpose(0, 1), dy[0].reshape({-1, b.size(1)}));
  };
  return {if_needed(a, [&] { return matmul(dy[0], b.transpose(-2, -1)); }), if_needed(b, for_b)};
}

Cost cost(const Node& node) {
  const Tensor& y = node.outputs[0];
  return {.bytes = operand_bytes(node),
          .operations = 2.0 * static_cast<double>(y.count()) * static_cast<double>(node.inputs[0].size(-1))};
}

const Op& matmul_op = register_op({.name = "matmul", .infer = infer, .gradient = gradient, .cost = cost});

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  if (b.rank() == 1) return squeeze(matmul(a, b.unsqueeze(1)), -1);
  if (a.rank() == 1) return squeeze(matmul(a.unsqueeze(0), b), -2);
  const DType dtype = promote(a.dtype(), b.dtype());
  if (is_complex(dtype)) return complex_product(matmul, converted(a, dtype), converted(b, dtype));
  const DType wide = fractional(dtype) == dtype ? computed_in(dtype) : DType::i64;
  return narrowed(dispatch(matmul_op, {converted(a, wide), converted(b, wide)})[0], dtype);
}

}  // namespace treadle
