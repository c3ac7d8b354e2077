#include "treadle/ops/index/embedding.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/index/sum_by_index.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/retry_contiguous.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor table = input(node, 0, "table").is_weight().has_rank(2);
  const Tensor ids = input(node, 1, "ids").is(DType::i32).has_rank(1);
  return {{{ids.size(0), table.size(1)}}};
}

std::vector<Tensor> expand(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  return {cast(take(node.inputs[0], node.inputs[1]), DType::f32)};
}

std::vector<Tensor> gradient(const Node& node, const std::vector<Tensor>& dy) {
  return {sum_by_index(dy[0], node.inputs[1], node.inputs[0].size(0))};
}

Cost cost(const Node& node) {
  const Tensor& y = node.outputs[0];
  return {
      .bytes = static_cast<double>(byte_size(node.inputs[0].dtype(), y.count()) + node.inputs[1].bytes() + y.bytes()),
      .operations = static_cast<double>(y.count())};
}

const Op& embedding_op =
    register_op({.name = "embedding", .infer = infer, .expand = expand, .gradient = gradient, .cost = cost});

}  // namespace

Tensor embedding(const Tensor& table, const Tensor& ids) { return dispatch(embedding_op, {table, ids})[0]; }

}  // namespace treadle
