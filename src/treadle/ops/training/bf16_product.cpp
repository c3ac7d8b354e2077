#include "treadle/ops/training/bf16_product.h"

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/cost.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/index/embedding.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/ops/shape/pad.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer_rounding(const Node& node) {
  const Tensor matrix = input(node, 0, "matrix").is_weight().has_rank(2);
  return {{{matrix.size(0), padded_to_eight(matrix.size(1))}, DType::bf16}};
}

std::vector<Tensor> expand_rounding(const Node& node) {
  const Tensor& matrix = node.inputs[0];
  const Tensor values = matrix.layout() == Layout::plain ? cast(matrix, DType::f32)
                                                         : embedding(matrix, arange(matrix.size(0), matrix.backend()));
  return {cast(pad(values, {{0, 0}, {0, node.outputs[0].size(1) - matrix.size(1)}}), DType::bf16)};
}

Shape stored_shape(int64_t rows, int64_t columns, bool transposed) {
  return transposed ? Shape{columns, padded_to_eight(rows)} : Shape{rows, padded_to_eight(columns)};
}

std::vector<TensorSpec> infer(const Node& node) {
  const auto& [rows, inner, columns, a_transposed, b_transposed] = node.get<Bf16ProductAttributes>();
  input(node, 0, "a").is(DType::bf16).has_shape(stored_shape(rows, inner, a_transposed)).is_contiguous();
  input(node, 1, "b").is(DType::bf16).has_shape(stored_shape(inner, columns, b_transposed)).is_contiguous();
  optional_input(node, 2, "bias").is(DType::f32).has_shape({columns});
  optional_input(node, 3, "addend").is(DType::f32).has_shape({rows, columns});
  return {{{rows, columns}}};
}

std::vector<Tensor> expand(const Node& node) {
  const auto& sizes = node.get<Bf16ProductAttributes>();
  const auto factor = [&](int index, bool transposed) {
    const Tensor values = cast(node.inputs[index], DType::f32);
    return transposed ? values.transpose(0, 1) : values;
  };
  Tensor y = matmul(factor(0, sizes.a_transposed).slice(0, 0, sizes.rows).slice(1, 0, sizes.inner),
                    factor(1, sizes.b_transposed).slice(0, 0, sizes.inner).slice(1, 0, sizes.columns));
  for (const int index : {2, 3}) {
    if (node.inputs[index].defined()) y = y + node.inputs[index];
  }
  return {y};
}

Cost cost(const Node& node) {
  const int64_t products = node.outputs[0].count() * node.get<Bf16ProductAttributes>().inner;
  return {.bytes = operand_bytes(node), .operations = 2.0 * static_cast<double>(products)};
}

std::vector<TensorSpec> infer_sums(const Node& node) {
  const Tensor x = input(node, 0, "x").is(DType::bf16).has_rank(2);
  input(node, 0, "x").has_shape(stored_shape(x.size(0), node.get<int64_t>(), false));
  return {{{node.get<int64_t>()}}};
}

std::vector<Tensor> expand_sums(const Node& node) {
  return {sum(cast(node.inputs[0].slice(1, 0, node.get<int64_t>()), DType::f32), 0).reshape({node.get<int64_t>()})};
}

const Op& column_sums_op = register_op({.name = "column_sums", .infer = infer_sums, .expand = expand_sums});
const Op& round_rows_op = register_op({.name = "round_rows", .infer = infer_rounding, .expand = expand_rounding});
const Op& product_op = register_op({.name = "bf16_product", .infer = infer, .expand = expand, .cost = cost});

}  // namespace

Tensor round_rows(const Tensor& matrix) { return dispatch(round_rows_op, {matrix})[0]; }

Tensor column_sums(const Tensor& matrix) { return dispatch(column_sums_op, {round_rows(matrix)}, matrix.size(1))[0]; }

Tensor bf16_product(const ProductFactor& a, const ProductFactor& b, const Tensor& bias, const Tensor& addend) {
  const Tensor left = round_rows(a.matrix);
  const Tensor right = round_rows(b.matrix);
  const Bf16ProductAttributes sizes = {.rows = a.matrix.size(a.transposed ? 1 : 0),
                                       .inner = a.matrix.size(a.transposed ? 0 : 1),
                                       .columns = b.matrix.size(b.transposed ? 0 : 1),
                                       .a_transposed = a.transposed,
                                       .b_transposed = b.transposed};
  if (const int64_t inner = b.matrix.size(b.transposed ? 1 : 0); inner != sizes.inner) {
    fail(ErrorKind::invalid_argument, "bf16_product: a has {} columns, but b has {} rows.", sizes.inner, inner);
  }
  return dispatch(product_op, {left, right, bias, addend}, sizes)[0];
}

}  // namespace treadle
