#include "treadle/ops/cache/read_cache.h"

#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/retry_contiguous.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor pool = input(node, 0, "pool").is_weight().has_rank(4).is_contiguous();
  input(node, 0, "pool").has_shape({pool.size(0), pool.size(1), page_tokens, pool.size(3)});
  const Tensor pages = input(node, 1, "pages").is(DType::i32).has_rank(2);
  return {{{pages.size(0), pool.size(1), pages.size(1) * page_tokens, pool.size(3)}}};
}

std::vector<Tensor> expand(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  return {cast(take(node.inputs[0], node.inputs[1]).transpose(1, 2), DType::f32).reshape(node.outputs[0].shape())};
}

Cost cost(const Node& node) {
  const Tensor& result = node.outputs[0];
  return {.bytes = static_cast<double>(byte_size(node.inputs[0].dtype(), result.count()) + result.bytes()),
          .operations = static_cast<double>(result.count())};
}

const Op& read_cache_op = register_op({.name = "read_cache", .infer = infer, .expand = expand, .cost = cost});

}  // namespace

Tensor read_cache(const Tensor& pool, const Tensor& pages) { return dispatch(read_cache_op, {pool, pages})[0]; }

Tensor sequences_of_tokens(const Tensor& starts, int64_t tokens) {
  Argument("sequences_of_tokens", "starts", starts).is_defined().is(DType::i32).has_rank(1);
  const Tensor ends = starts.slice(0, 1, starts.size(0));
  return sum(cast(less_equal(ends, arange(tokens, starts.backend()).unsqueeze(1)), DType::i32)).reshape({tokens});
}

}  // namespace treadle
