#include "treadle/ops/attention/paged_attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "treadle/base/format.h"
#include "treadle/ops/cache/read_cache.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/cost.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/reduce/softmax.h"
#include "treadle/ops/retry_contiguous.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

void check_attributes(const AttentionAttributes& attributes, const KvPages& cache) {
  if (attributes.window < 0) {
    fail(ErrorKind::invalid_argument, "paged_attention: the window is {} but must be 0 or more.", attributes.window);
  }
  if (attributes.soft_cap < 0 || !std::isfinite(attributes.soft_cap)) {
    fail(ErrorKind::invalid_argument, "paged_attention: the soft cap is {} but must be finite, and 0 or more.",
         attributes.soft_cap);
  }
  const int64_t latent = attributes.latent_width;
  if (cache.values.defined() ? latent != 0 : latent < 1 || latent > cache.keys.size(3)) {
    fail(ErrorKind::invalid_argument,
         "paged_attention: the latent width is {}, but must be 0 with a pool of values, and from 1 to {} without one.",
         latent, cache.keys.size(3));
  }
}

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
  optional_input(node, 6, "sinks").is(DType::f32).has_shape({query.size(1)});
  optional_input(node, 7, "slopes").is(DType::f32).has_shape({query.size(1)});
  const auto& attributes = node.get<AttentionAttributes>();
  check_attributes(attributes, cache);
  return {{{query.size(0), query.size(1), cache.values.defined() ? cache.values.size(3) : attributes.latent_width}}};
}

/// The position of the last key that each token sees, the window aside: i32 [tokens].
Tensor last_keys(const PagedSequences& sequences, const Tensor& owners, bool causal) {
  return causal ? sequences.positions : take(sequences.positions, take(sequences.starts, owners + 1) - 1);
}

/// The softmax of scores ([tokens, kv_heads, group, length]), of which each head's sink takes a share.
Tensor weigh(const Tensor& scores, const Tensor& sinks) {
  if (!sinks.defined()) return softmax(scores);
  const Shape column = {scores.size(0), scores.size(1), scores.size(2), 1};
  const Tensor sink = sinks.reshape({scores.size(1), scores.size(2), 1}).broadcast_to(column);
  return softmax(concatenate({scores, sink}, 3)).slice(3, 0, scores.size(3));
}

// Every token gets a copy of its whole context, so this takes far more memory than a kernel does.
std::vector<Tensor> expand(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  const auto& attributes = node.get<AttentionAttributes>();
  const Tensor& query = node.inputs[0];
  const PagedSequences sequences{.positions = node.inputs[3], .starts = node.inputs[4], .pages = node.inputs[5]};
  const HeadTerms terms{.sinks = node.inputs[6], .slopes = node.inputs[7]};
  const int64_t kv_heads = node.inputs[1].size(1);
  const int64_t group = query.size(1) / kv_heads;

  const Tensor owners = sequences_of_tokens(sequences.starts, query.size(0));
  const Tensor pages = take(sequences.pages, owners);
  const Tensor keys = read_cache(node.inputs[1], pages);
  const Tensor values =
      node.inputs[2].defined() ? read_cache(node.inputs[2], pages) : keys.slice(3, 0, attributes.latent_width);

  const Tensor places = arange(keys.size(2), query.backend());
  // The lookup refuses a position that the page table does not reach.
  const auto column = [&](const Tensor& at) { return take(places, at).reshape({query.size(0), 1, 1, 1}); };
  const Tensor offset = column(sequences.positions) - places;
  const Tensor distance = maximum(offset, -offset);
  Tensor visible = less_equal(places, column(last_keys(sequences, owners, attributes.causal)));
  if (attributes.window > 0 && attributes.window < keys.size(2)) {
    visible = logical_and(visible, less(distance, static_cast<double>(attributes.window)));
  }

  const Tensor groups = contiguous(query).reshape({query.size(0), kv_heads, group, query.size(2)});
  Tensor scores = matmul(groups, keys.transpose(2, 3)) * attributes.scale;
  if (attributes.soft_cap > 0) scores = tanh(scores / attributes.soft_cap) * attributes.soft_cap;
  if (terms.slopes.defined()) scores = scores - terms.slopes.reshape({kv_heads, group, 1}) * cast(distance, DType::f32);
  const Tensor weights = weigh(where(visible, scores, -std::numeric_limits<double>::infinity()), terms.sinks);
  // A slot that no query sees may hold anything, and a weight of 0 would not remove a NaN.
  return {matmul(weights, where(visible.transpose(2, 3), values, 0)).reshape(node.outputs[0].shape())};
}

Cost cost(const Node& node) {
  const std::vector<int32_t> positions = contiguous(node.inputs[3]).read<int32_t>();
  const std::vector<int32_t> starts = contiguous(node.inputs[4]).read<int32_t>();
  const auto& attributes = node.get<AttentionAttributes>();
  const int64_t window = attributes.window > 0 ? attributes.window : INT32_MAX;
  int64_t scores = 0;  // of one head
  int64_t keys = 0;    // each counted once, however many queries see it
  for (size_t sequence = 1; sequence < starts.size(); ++sequence) {
    int64_t counted_to = 0;
    for (int32_t token = starts[sequence - 1]; token < starts[sequence]; ++token) {
      const int64_t position = positions[token];
      const int64_t last = attributes.causal ? position : positions[starts[sequence] - 1];
      const int64_t begin = std::max<int64_t>(position + 1 - window, 0);
      const int64_t end = std::min(last + 1, position + window);
      scores += end - begin;
      keys += std::max<int64_t>(end - std::max(begin, counted_to), 0);
      counted_to = std::max(counted_to, end);
    }
  }
  const Tensor& query = node.inputs[0];
  return {.bytes = operand_bytes(node) - untouched_bytes({node.inputs[1], node.inputs[2]}, keys),
          .operations = 2.0 * static_cast<double>(scores * query.size(1) * (query.size(2) + node.outputs[0].size(2)))};
}

const Op& paged_attention_op = register_op({.name = "paged_attention", .infer = infer, .expand = expand, .cost = cost});

}  // namespace

Tensor paged_attention(const Tensor& query, const KvPages& cache, const PagedSequences& sequences,
                       const AttentionAttributes& attributes, const HeadTerms& terms) {
  return dispatch(paged_attention_op,
                  {query, cache.keys, cache.values, sequences.positions, sequences.starts, sequences.pages, terms.sinks,
                   terms.slopes},
                  attributes)[0];
}

}  // namespace treadle
