#include "treadle/ops/elementwise/where.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/complex.h"
#include "treadle/ops/elementwise/promotion.h"
#include "treadle/ops/gradient.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor condition = input(node, 0, "condition").is(DType::boolean);
  const Tensor a = input(node, 1, "a").is_number();
  const Tensor b = input(node, 2, "b").is(a.dtype());
  return {{broadcast_shape(node, condition.shape(), broadcast_shape(node, a.shape(), b.shape())), a.dtype()}};
}

std::vector<Tensor> gradient(const Node& node, const std::vector<Tensor>& dy) {
  const Tensor& condition = node.inputs[0];
  return {{}, if_needed(node.inputs[1], [&] { return where(condition, dy[0], 0); }), if_needed(node.inputs[2], [&] {
            return where(condition, 0, dy[0]);
          })};
}

const Op& where_op = register_op({.name = "where", .infer = infer, .gradient = gradient});

}  // namespace

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  const auto [x, y] = promoted("where", a, b, tensor_dtype(a, b), condition);
  if (is_complex(x.dtype())) return from_pairs(where(condition.unsqueeze(-1), to_pairs(x), to_pairs(y)));
  return converted(dispatch(where_op, {condition, widened(x), widened(y)})[0], x.dtype());
}

}  // namespace treadle
