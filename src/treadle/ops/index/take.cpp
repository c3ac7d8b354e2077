#include "treadle/ops/index/take.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/complex.h"
#include "treadle/ops/elementwise/promotion.h"
#include "treadle/ops/gradient.h"
#include "treadle/ops/index/put.h"
#include "treadle/ops/index/sum_by_index.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer_take(const Node& node) {
  const Tensor x = input(node, 0, "x").has_rank_at_least(is_quantized(node.inputs.at(0).dtype()) ? 2 : 1);
  const Tensor indices = input(node, 1, "indices").is(DType::i32);
  Shape shape = indices.shape();
  shape.insert(shape.end(), x.shape().begin() + 1, x.shape().end());
  return {{shape, x.dtype()}};
}

std::vector<TensorSpec> infer_take_along(const Node& node) {
  const Tensor x = input(node, 0, "x").is_number().has_rank_at_least(1);
  const Tensor indices = input(node, 1, "indices").is(DType::i32).has_rows_of(x);
  return {{indices.shape(), x.dtype()}};
}

Cost cost(const Node& node) {
  return {.bytes = static_cast<double>(node.inputs[1].bytes() + 2 * node.outputs[0].bytes())};
}

std::vector<Tensor> take_gradient(const Node& node, const std::vector<Tensor>& dy) {
  const Tensor& indices = node.inputs[1];
  Shape rows = node.inputs[0].shape();
  rows[0] = indices.count();
  return {sum_by_index(dy[0].reshape(rows), indices.reshape({rows[0]}), node.inputs[0].size(0))};
}

std::vector<Tensor> take_along_gradient(const Node& node, const std::vector<Tensor>& dy) {
  const Tensor sums = fresh_zeros({node.inputs[0].shape(), dy[0].dtype()}, dy[0].backend());
  put_along(sums, node.inputs[1], dy[0], Combine::add);
  return {sums};
}

const Op& take_op = register_op({.name = "take", .infer = infer_take, .gradient = take_gradient, .cost = cost});
const Op& take_along_op =
    register_op({.name = "take_along", .infer = infer_take_along, .gradient = take_along_gradient, .cost = cost});

}  // namespace

Tensor take(const Tensor& x, const Tensor& indices) {
  const bool strided_rows = !x.is_contiguous() && !x.slice(0, 0, 1).is_contiguous();
  return dispatch(take_op, {strided_rows ? copy(x) : x, indices.is_contiguous() ? indices : copy(indices)})[0];
}

Tensor take_along(const Tensor& x, const Tensor& indices) {
  if (is_complex(x.dtype())) return on_parts(x, [&](const Tensor& part) { return take_along(part, indices); });
  return converted(dispatch(take_along_op, {widened(x), indices})[0], x.dtype());
}

}  // namespace treadle
