#include "treadle/ops/index/put.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer_put(const Node& node) {
  const Tensor target =
      input(node, 0, "target").is_contiguous().has_rank_at_least(is_quantized(node.inputs.at(0).dtype()) ? 2 : 1);
  const Tensor indices = input(node, 1, "indices").is(DType::i32).has_rank(1);
  Shape shape = target.shape();
  shape[0] = indices.size(0);
  input(node, 2, "rows").is(target.dtype()).has_shape(shape);
  return {};
}

std::vector<TensorSpec> infer_put_along(const Node& node) {
  const Tensor target = input(node, 0, "target").is_number().is_contiguous().has_rank_at_least(1);
  const Tensor indices = input(node, 1, "indices").is(DType::i32).has_rows_of(target);
  const Argument values = input(node, 2, "values").is(target.dtype());
  if (broadcast_shape(node, indices.shape(), node.inputs[2].shape()) != indices.shape())
    values.has_shape(indices.shape());
  return {};
}

Cost cost_of_put(const Node& node) {
  return {.bytes = static_cast<double>(node.inputs[1].bytes() + 2 * node.inputs[2].bytes())};
}

Cost cost_of_put_along(const Node& node) {
  return {.bytes = static_cast<double>(2 * node.inputs[1].bytes() + node.inputs[2].bytes())};
}

const Op& put_op = register_op({.name = "put", .infer = infer_put, .cost = cost_of_put, .writes = {0}});
const Op& put_along_op =
    register_op({.name = "put_along", .infer = infer_put_along, .cost = cost_of_put_along, .writes = {0}});

/// x, or a copy where a write to `target` could change it.
Tensor apart_from(const Tensor& target, const Tensor& x) {
  return x.defined() && x.storage() == target.storage() ? copy(x) : x;
}

}  // namespace

void put(const Tensor& target, const Tensor& indices, const Tensor& rows) {
  const auto dense = [&](const Tensor& x) { return x.is_contiguous() ? apart_from(target, x) : copy(x); };
  dispatch(put_op, {target, dense(indices), dense(rows)});
}

void put_along(const Tensor& target, const Tensor& indices, const Tensor& values, Combine combine) {
  dispatch(put_along_op, {target, apart_from(target, indices), apart_from(target, values)}, combine);
}

}  // namespace treadle
