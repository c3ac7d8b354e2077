#include "treadle/ops/index/sum_by_index.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/gradient.h"
#include "treadle/ops/index/put.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/retry_contiguous.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor rows = input(node, 0, "rows").is({DType::f32, DType::f64}).has_rank_at_least(1);
  input(node, 1, "indices").is(DType::i32).has_shape({rows.size(0)});
  Shape shape = rows.shape();
  shape[0] = node.get<int64_t>();
  return {{shape, rows.dtype()}};
}

std::vector<Tensor> expand(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  const Tensor& y = node.outputs[0];
  const Tensor columns = node.inputs[0].transpose(0, -1);
  const Tensor sums = fresh_zeros({y.transpose(0, -1).shape(), y.dtype()}, y.backend());
  put_along(sums, node.inputs[1].broadcast_to(columns.shape()), columns, Combine::add);
  return {contiguous(sums.transpose(0, -1))};
}

std::vector<Tensor> gradient(const Node& node, const std::vector<Tensor>& dy) { return {take(dy[0], node.inputs[1])}; }

const Op& sum_by_index_op =
    register_op({.name = "sum_by_index", .infer = infer, .expand = expand, .gradient = gradient});

}  // namespace

Tensor sum_by_index(const Tensor& rows, const Tensor& indices, int64_t count) {
  return dispatch(sum_by_index_op, {rows, indices}, count)[0];
}

}  // namespace treadle
