#include "treadle/ops/attention/paged_attention.h"

#include <algorithm>
#include <limits>

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/cost.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/reduce/softmax.h"
#include "treadle/ops/retry_contiguous.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor query = input(node, 0, "query").is(DType::f32).has_rank(3);
  const KvPages cache = check_cache(node, 1);
  input(node, 3, "positions").is(DType::i32).has_shape({query.size(0)});
  const Tensor pages = input(node, 5, "pages").is(DType::i32).has_rank(2);
  input(node, 4, "starts").is(DType::i32).has_shape({pages.size(0) + 1});

  const int64_t kv_heads = cache.keys.size(1);
  if (kv_heads == 0 || query.size(1) % kv_heads != 0 || query.size(2) != cache.keys.size(3)) {
    fail(ErrorKind::invalid_argument,
         "paged_attention: query is {} but cache.keys is {}; the widths must match, and the heads must be a multiple "
         "of the KV heads.",
         to_string(query.shape()), to_string(cache.keys.shape()));
  }
  if (query.size(0) > 0 && pages.count() == 0) {
    fail(ErrorKind::invalid_argument, "paged_attention: pages is {}, but the tokens need at least one page.",
         to_string(pages.shape()));
  }
  if (const int64_t window = node.get<AttentionAttributes>().window; window < 0) {
    fail(ErrorKind::invalid_argument, "paged_attention: the window is {} but must be 0 or more.", window);
  }
  return {{{query.size(0), query.size(1), cache.values.size(3)}}};
}

/// Each token's row of the page table: i32 [tokens, most pages].
Tensor pages_of_tokens(const PagedSequences& sequences) {
  const Tensor tokens = arange(sequences.positions.size(0), sequences.positions.backend()).unsqueeze(1);
  const Tensor ends = sequences.starts.slice(0, 1, sequences.starts.size(0));
  const Tensor ended_before = sum(cast(less_equal(ends, tokens), DType::i32));
  return take(sequences.pages, ended_before.reshape({tokens.size(0)}));
}

/// What each token's pages hold: f32 [tokens, kv_heads, length, width].
Tensor gather(const Tensor& pool, const Tensor& pages) {
  return cast(take(pool, pages).transpose(1, 2), DType::f32)
      .reshape({pages.size(0), pool.size(1), pages.size(1) * page_tokens, pool.size(3)});
}

/// boolean [tokens, 1, 1, length].
Tensor visible_keys(const Tensor& positions, int64_t length, int64_t window) {
  const Tensor keys = arange(length, positions.backend());
  // The lookup refuses a position that the page table does not reach.
  const Tensor distance = take(keys, positions).reshape({positions.size(0), 1, 1, 1}) - keys;
  const Tensor causal = greater_equal(distance, 0);
  return window == 0 || window >= length ? causal : logical_and(causal, less(distance, static_cast<double>(window)));
}

// Every token gets a copy of its whole context, so this takes far more memory than a kernel does.
std::vector<Tensor> expand(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  const auto& attributes = node.get<AttentionAttributes>();
  const Tensor& query = node.inputs[0];
  const PagedSequences sequences{.positions = node.inputs[3], .starts = node.inputs[4], .pages = node.inputs[5]};

  const Tensor pages = pages_of_tokens(sequences);
  const Tensor keys = gather(node.inputs[1], pages);
  const Tensor visible = visible_keys(sequences.positions, keys.size(2), attributes.window);
  // A slot that no query sees may hold anything, and a weight of 0 would not remove a NaN.
  const Tensor values = where(visible.transpose(2, 3), gather(node.inputs[2], pages), 0);

  const int64_t kv_heads = keys.size(1);
  const Tensor groups = contiguous(query).reshape({query.size(0), kv_heads, query.size(1) / kv_heads, query.size(2)});
  const Tensor scores = matmul(groups, keys.transpose(2, 3)) * attributes.scale;
  const Tensor weights = softmax(where(visible, scores, -std::numeric_limits<double>::infinity()));
  return {matmul(weights, values).reshape(node.outputs[0].shape())};
}

Cost cost(const Node& node) {
  const std::vector<int32_t> positions = contiguous(node.inputs[3]).read<int32_t>();
  const std::vector<int32_t> starts = contiguous(node.inputs[4]).read<int32_t>();
  const int64_t window = node.get<AttentionAttributes>().window;
  int64_t scores = 0;  // of one head
  int64_t keys = 0;    // each counted once, however many queries see it
  int64_t counted_to = 0;
  for (size_t token = 0; token < positions.size(); ++token) {
    if (std::ranges::binary_search(starts, static_cast<int32_t>(token))) counted_to = 0;
    const int64_t end = int64_t{positions[token]} + 1;
    const int64_t begin = window == 0 ? 0 : std::max<int64_t>(end - window, 0);
    scores += end - begin;
    keys += std::max<int64_t>(end - std::max(begin, counted_to), 0);
    counted_to = std::max(counted_to, end);
  }
  const Tensor& query = node.inputs[0];
  const KvPages cache{node.inputs[1], node.inputs[2]};
  return {.bytes = operand_bytes(node) - untouched_bytes(cache, keys),
          .operations = 2.0 * static_cast<double>(scores * query.size(1) * (query.size(2) + cache.values.size(3)))};
}

const Op& paged_attention_op = register_op({.name = "paged_attention", .infer = infer, .expand = expand, .cost = cost});

}  // namespace

Tensor paged_attention(const Tensor& query, const KvPages& cache, const PagedSequences& sequences,
                       const AttentionAttributes& attributes) {
  return dispatch(paged_attention_op,
                  {query, cache.keys, cache.values, sequences.positions, sequences.starts, sequences.pages},
                  attributes)[0];
}

}  // namespace treadle
