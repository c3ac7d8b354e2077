#include "treadle/ops/index/take.h"

#include "treadle/ops/checks.h"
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

const Op& take_op = register_op({.name = "take", .infer = infer_take, .cost = cost});
const Op& take_along_op = register_op({.name = "take_along", .infer = infer_take_along, .cost = cost});

}  // namespace

Tensor take(const Tensor& x, const Tensor& indices) {
  const bool strided_rows = !x.is_contiguous() && !x.slice(0, 0, 1).is_contiguous();
  return dispatch(take_op, {strided_rows ? copy(x) : x, indices.is_contiguous() ? indices : copy(indices)})[0];
}

Tensor take_along(const Tensor& x, const Tensor& indices) { return dispatch(take_along_op, {x, indices})[0]; }

}  // namespace treadle
