#include "treadle/ops/index/put.h"

#include <utility>

#include "treadle/core/tape.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/gradient.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/shape/constant.h"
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

// The rules' nodes have the ops' inputs. Of the values for one place, only the last stays, and has a gradient.

std::vector<Tensor> put_gradient(const Node& node, const std::vector<Tensor>& dy) {
  const Tensor& indices = node.inputs[1];
  Backend& backend = indices.backend();
  const Tensor own = arange(indices.size(0), backend);
  const Tensor last = full({{dy[0].size(0)}, DType::i32}, -1, backend);
  put(last, indices, own);
  const auto for_rows = [&](const Tensor& condition) {
    Shape shape(dy[0].rank(), 1);
    shape[0] = condition.size(0);
    return condition.reshape(shape);
  };
  return {if_needed(node.inputs[0], [&] { return where(for_rows(less(last, 0)), dy[0], 0); }),
          {},
          if_needed(node.inputs[2],
                    [&] { return where(for_rows(equal(take(last, indices), own)), take(dy[0], indices), 0); })};
}

std::vector<Tensor> put_along_gradient(const Node& node, const std::vector<Tensor>& dy) {
  const Tensor& indices = node.inputs[1];
  const Tensor taken = take_along(dy[0], indices);
  if (node.get<Combine>() == Combine::add) return {dy[0], {}, taken};
  const Tensor own = arange(indices.size(-1), indices.backend());
  const Tensor last = full({dy[0].shape(), DType::i32}, -1, indices.backend());
  put_along(last, indices, own);
  return {where(less(last, 0), dy[0], 0), {}, where(equal(take_along(last, indices), own), taken, 0)};
}

/// A taped copy of the target, after the write that `node` describes.
Tensor taped_result(Node node, GradientRule rule) {
  const Tensor target = node.inputs[0];
  const std::string_view name = node.op->name;
  {
    const NoGradient untaped;
    node.outputs = {copy(target)};
  }
  tape::supersede(target);
  return with_gradient(name, std::move(node), std::move(rule))[0];
}

}  // namespace

void put(const Tensor& target, const Tensor& indices, const Tensor& rows) {
  const auto dense = [&](const Tensor& x) { return x.is_contiguous() ? apart_from(target, x) : copy(x); };
  dispatch(put_op, {target, dense(indices), dense(rows)});
}

void put_along(const Tensor& target, const Tensor& indices, const Tensor& values, Combine combine) {
  dispatch(put_along_op, {target, apart_from(target, indices), apart_from(target, values)}, combine);
}

void put(Tensor& target, const Tensor& indices, const Tensor& rows) {
  const bool taped = is_taped({target, rows}) && !is_parameter(target);
  if (!taped) return put(std::as_const(target), indices, rows);
  put(target.detach(), indices, rows.detach());
  target = taped_result({.op = &put_op, .inputs = {target, indices, rows}}, put_gradient);
}

void put_along(Tensor& target, const Tensor& indices, const Tensor& values, Combine combine) {
  const bool taped = is_taped({target, values}) && !is_parameter(target);
  if (!taped) return put_along(std::as_const(target), indices, values, combine);
  put_along(target.detach(), indices, values.detach(), combine);
  target = taped_result({.op = &put_along_op, .inputs = {target, indices, values}, .attributes = combine},
                        put_along_gradient);
}

}  // namespace treadle
