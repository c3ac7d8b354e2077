// The op: its checks, and its algorithm in other ops, which any backend can run.
#include <treadle/ops/cache/read_cache.h>
#include <treadle/ops/checks.h>
#include <treadle/ops/elementwise/activation.h>
#include <treadle/ops/index/take.h>
#include <treadle/ops/numerics.h>
#include <treadle/ops/require.h>
#include <treadle/ops/shape/constant.h>

#include "sigmoid_llama.h"

using namespace treadle;

namespace sigmoid_llama {
namespace {

/// Queries [..., rows, width] against keys and values [..., length, width], where `visible` [..., rows, length] holds.
Tensor attend(const QueryKeyValue& x, const Tensor& visible, const Scoring& scoring) {
  const Tensor scores = matmul(x.query, transposed(x.key)) * scoring.scale + scoring.bias;
  return matmul(where(visible, activate(scores, Activation::sigmoid), 0), x.value);
}

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor query = input(node, 0, "query").is(DType::f32).has_rank(3);
  const Tensor keys = check_cache(node, 1).keys;
  input(node, 2, "cache.values").has_shape(keys.shape());
  input(node, 3, "positions").is(DType::i32).has_shape({query.size(0)});
  const Tensor pages = input(node, 5, "pages").is(DType::i32).has_rank(2);
  input(node, 4, "starts").is(DType::i32).has_shape({pages.size(0) + 1});
  require(node, keys.size(1) > 0 && query.size(1) % keys.size(1) == 0 && query.size(2) == keys.size(3), "query is ",
          query, ", whose heads do not suit the cache ", keys, ".");
  return {{query.shape()}};
}

// Every token gets a copy of its whole context, which is what the kernel saves.
std::vector<Tensor> expand(const Node& node) {
  const Tensor& query = node.inputs[0];
  const int64_t tokens = query.size(0);
  const Tensor pages = take(node.inputs[5], sequences_of_tokens(node.inputs[4], tokens));
  const Tensor keys = read_cache(node.inputs[1], pages);  // [tokens, kv_heads, length, width]
  const Tensor visible = less_equal(arange(keys.size(2), query.backend()), reshape(node.inputs[3], {tokens, 1, 1, 1}));
  // A slot that was never written may hold a NaN, which a weight of 0 would not remove.
  const Tensor values = where(transposed(visible), read_cache(node.inputs[2], pages), 0);
  const Tensor groups = reshape(query, {tokens, keys.size(1), query.size(1) / keys.size(1), query.size(2)});
  return {attend({groups, keys, values}, visible, node.get<Scoring>()).reshape(query.shape())};
}

const Op& op = register_op({.name = "sigmoid_attention", .infer = infer, .expand = expand});

}  // namespace

Tensor cached_attention(const Tensor& query, const KvPages& cache, const PagedSequences& sequences,
                        const Scoring& scoring) {
  return dispatch(op, {query, cache.keys, cache.values, sequences.positions, sequences.starts, sequences.pages},
                  scoring)[0];
}

Tensor packed_attention(const QueryKeyValue& x, const Tensor& starts, const Scoring& scoring) {
  const int64_t tokens = x.query.size(0);
  const Tensor owners = sequences_of_tokens(starts, tokens);
  const Tensor places = arange(tokens, starts.backend());
  const Tensor visible = logical_and(equal(owners, owners.unsqueeze(1)), less_equal(places, places.unsqueeze(1)));
  // [kv_heads, the heads that share one, tokens, width]
  const auto by_head = [&](const Tensor& heads) {
    return permute(reshape(heads, {tokens, x.key.size(1), -1, heads.size(2)}), {1, 2, 0, 3});
  };
  const Tensor mixed = attend({by_head(x.query), by_head(x.key), by_head(x.value)}, visible, scoring);
  return reshape(permute(mixed, {2, 0, 1, 3}), x.query.shape());
}

}  // namespace sigmoid_llama
