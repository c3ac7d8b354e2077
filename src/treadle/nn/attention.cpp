#include "treadle/nn/attention.h"

#include <cmath>

#include "treadle/base/format.h"
#include "treadle/ops/attention/paged_attention.h"
#include "treadle/ops/cache/rope_write_cache.h"

namespace treadle {
namespace {

LinearOptions to_heads(const AttentionOptions& options, int64_t heads) {
  return {.in = options.hidden, .out = heads * options.head_width, .bias = options.qkv_bias};
}

LinearOptions to_fused_heads(const AttentionOptions& options, int64_t first, int64_t heads) {
  LinearOptions part = to_heads(options, options.heads + 2 * options.kv_heads);
  part.rows = {.begin = first * options.head_width, .end = (first + heads) * options.head_width};
  return part;
}

LinearOptions from_heads(const AttentionOptions& options) {
  return {.in = options.heads * options.head_width, .out = options.hidden, .bias = options.output_bias};
}

std::optional<Norm> head_norm(const Weights& weights, const AttentionOptions& options) {
  if (!options.head_norm_epsilon) return std::nullopt;
  return Norm::rms(weights, options.head_width, *options.head_norm_epsilon);
}

}  // namespace

Attention::Attention(const Weights& weights, const AttentionOptions& options)
    : options_(options),
      query_(weights / "q_proj", to_heads(options, options.heads)),
      key_(weights / "k_proj", to_heads(options, options.kv_heads)),
      value_(weights / "v_proj", to_heads(options, options.kv_heads)),
      output_(weights / "o_proj", from_heads(options)),
      query_norm_(head_norm(weights / "q_norm", options)),
      key_norm_(head_norm(weights / "k_norm", options)) {}

Attention::Attention(const Weights& fused, const Weights& output, const AttentionOptions& options)
    : options_(options),
      query_(fused, to_fused_heads(options, 0, options.heads)),
      key_(fused, to_fused_heads(options, options.heads, options.kv_heads)),
      value_(fused, to_fused_heads(options, options.heads + options.kv_heads, options.kv_heads)),
      output_(output, from_heads(options)) {
  if (options.head_norm_epsilon) fail(ErrorKind::unsupported, "Attention with fused projections has no head norms.");
}

Tensor Attention::operator()(const Tensor& x, const Batch& batch) const {
  if (options_.cache >= std::ssize(batch.cache)) {
    fail(ErrorKind::invalid_argument,
         "Attention uses cache {}, but the batch has {}. Give it one for each of the model's cache_specs().",
         options_.cache, batch.cache.size());
  }
  const KvPages& cache = batch.cache[options_.cache];
  const Tensor& slots = batch.write_slots_for(options_.window);
  const int64_t tokens = x.size(0);
  const int64_t width = options_.head_width;

  Tensor query = query_(x).reshape({tokens, options_.heads, width});
  Tensor key = key_(x).reshape({tokens, options_.kv_heads, width});
  const Tensor value = value_(x).reshape({tokens, options_.kv_heads, width});
  if (query_norm_) query = (*query_norm_)(query);
  if (key_norm_) key = (*key_norm_)(key);

  if (const auto& rope = options_.rope) {
    query = rope_write_cache({query, key, value}, batch.positions, rope->frequencies, slots, cache, rope->attributes);
  } else {
    write_cache(key, value, slots, cache);
  }
  const Tensor mixed = paged_attention(
      query, cache,
      {.positions = batch.positions, .starts = batch.sequence_starts, .pages = batch.page_table_for(options_.window)},
      {.scale = options_.scale.value_or(1 / std::sqrt(static_cast<float>(width))), .window = options_.window});
  return output_(mixed.reshape({tokens, options_.heads * width}));
}

CacheSpec Attention::cache_spec() const {
  return {.kv_heads = options_.kv_heads,
          .key_width = options_.head_width,
          .value_width = options_.head_width,
          .window = options_.window};
}

}  // namespace treadle
