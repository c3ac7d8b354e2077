#include "treadle/nn/attention.h"

#include <bit>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/ops/attention/packed_attention.h"
#include "treadle/ops/elementwise/activation.h"
#include "treadle/ops/shape/copy.h"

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

}  // namespace

std::vector<float> alibi_slopes(int64_t heads, double most_bias) {
  // The heads past the largest power of two take every other slope of twice as many heads.
  const auto whole = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(heads)));
  std::vector<float> slopes;
  for (int64_t head = 0; head < heads; ++head) {
    const int64_t halves = head < whole ? 2 * (head + 1) : 2 * (head - whole) + 1;
    slopes.push_back(
        static_cast<float>(std::exp2(-most_bias * static_cast<double>(halves) / static_cast<double>(2 * whole))));
  }
  return slopes;
}

Attention::Attention(const Weights& weights, const AttentionOptions& options)
    : options_(options),
      query_(weights / "q_proj", to_heads(options, options.output_gate ? 2 * options.heads : options.heads)),
      output_(weights / options.names.output, from_heads(options)) {
  const int64_t width = options.head_width;
  const std::optional<float> epsilon = options.head_norm_epsilon;
  const auto head_norm = [&](const std::string& name, int64_t heads) {
    return Norm::rms(weights / name, options.norms_span_heads ? heads * width : width, *epsilon);
  };
  if (epsilon) query_norm_ = head_norm(options.names.query_norm, options.heads);
  if (options.sinks)
    terms_.sinks = weights.load({.name = "sinks", .shape = {options.heads}, .initial = Initial::zeros});
  if (!options.slopes.empty()) terms_.slopes = weights.constant(options.slopes);
  if (options.keys == KeySource::earlier_layer) return;

  key_.emplace(weights / "k_proj", to_heads(options, options.kv_heads));
  if (options.keys == KeySource::projections) value_.emplace(weights / "v_proj", to_heads(options, options.kv_heads));
  if (epsilon) key_norm_ = head_norm(options.names.key_norm, options.kv_heads);
  if (options.value_norm_epsilon) value_norm_ = Norm::unweighted(weights, width, *options.value_norm_epsilon);
}

Attention::Attention(const Weights& fused, const Weights& output, const AttentionOptions& options)
    : options_(options),
      query_(fused, to_fused_heads(options, 0, options.heads)),
      key_(Linear(fused, to_fused_heads(options, options.heads, options.kv_heads))),
      value_(Linear(fused, to_fused_heads(options, options.heads + options.kv_heads, options.kv_heads))),
      output_(output, from_heads(options)) {
  if (options.head_norm_epsilon || options.value_norm_epsilon || options.sinks || options.output_gate ||
      options.keys != KeySource::projections) {
    fail(ErrorKind::unsupported, "Attention with fused projections has no head norms, sinks, gate or shared keys.");
  }
  if (!options.slopes.empty()) terms_.slopes = fused.constant(options.slopes);
}

AttentionAttributes Attention::attributes() const {
  return {.scale = options_.scale.value_or(1 / std::sqrt(static_cast<float>(options_.head_width))),
          .window = options_.window,
          .soft_cap = options_.soft_cap,
          .causal = options_.causal};
}

Tensor Attention::turn(const Tensor& x, const Batch& batch) const {
  return options_.rope ? rope(x, batch.positions, options_.rope->frequencies, options_.rope->attributes) : x;
}

/// Returns the query after RoPE.
Tensor Attention::store_keys(const QueryKeyValue& x, const Batch& batch) const {
  if (!key_) return turn(x.query, batch);
  const KvPages& cache = batch.cache[options_.cache];
  const Tensor& slots = batch.write_slots_for(options_.window);
  if (const std::optional<Rope>& rope = options_.rope)
    return rope_write_cache(x, batch.positions, rope->frequencies, slots, cache, rope->attributes);
  write_cache(x.key, x.value, slots, cache);
  return x.query;
}

Tensor Attention::attend_cached(const QueryKeyValue& x, const Batch& batch) const {
  if (options_.cache >= std::ssize(batch.cache)) {
    fail(ErrorKind::invalid_argument,
         "Attention uses cache {}, but the batch has {}. Give it one for each of the model's cache_specs().",
         options_.cache, batch.cache.size());
  }
  return paged_attention(
      store_keys(x, batch), batch.cache[options_.cache],
      {.positions = batch.positions, .starts = batch.sequence_starts, .pages = batch.page_table_for(options_.window)},
      attributes(), terms_);
}

Tensor Attention::attend_packed(const QueryKeyValue& x, const Batch& batch) const {
  KeysAndValues unshared;
  KeysAndValues& kept = options_.cache < std::ssize(batch.shared_keys) ? batch.shared_keys[options_.cache] : unshared;
  if (key_) kept = {.keys = turn(x.key, batch), .values = x.value};
  if (!kept.keys.defined()) {
    fail(ErrorKind::invalid_argument,
         "Attention shares the keys of layer {}, which left none in the batch. Its block must give its cache_spec().",
         options_.cache);
  }
  return packed_attention({.query = turn(x.query, batch),
                           .key = kept.keys,
                           .value = kept.values,
                           .starts = batch.sequence_starts,
                           .terms = terms_,
                           .attributes = attributes()});
}

Tensor Attention::operator()(const Tensor& x, const Batch& batch) const {
  const int64_t tokens = x.size(0);
  const int64_t width = options_.head_width;

  // The projections come first, side by side, so that they fuse.
  Tensor query = query_(x, batch).reshape({tokens, options_.heads, options_.output_gate ? 2 * width : width});
  Tensor key = key_ ? (*key_)(x, batch).reshape({tokens, options_.kv_heads, width}) : Tensor();
  Tensor value = value_ ? (*value_)(x, batch).reshape({tokens, options_.kv_heads, width}) : key;
  Tensor gate;
  if (options_.output_gate) {
    gate = contiguous(query.slice(2, width, 2 * width));
    query = contiguous(query.slice(2, 0, width));
  }
  const auto normed = [&](const Norm& norm, const Tensor& y) {
    return options_.norms_span_heads ? norm(y.reshape({tokens, y.size(1) * width})).reshape(y.shape()) : norm(y);
  };
  if (query_norm_) query = normed(*query_norm_, query);
  if (key_norm_) key = normed(*key_norm_, key);
  if (value_norm_) value = (*value_norm_)(value);

  const QueryKeyValue heads = {query, key, value};
  Tensor mixed = batch.is_packed() ? attend_packed(heads, batch) : attend_cached(heads, batch);
  if (gate.defined()) mixed = activate(gate, Activation::sigmoid, mixed);
  return output_(mixed.reshape({tokens, options_.heads * width}), batch);
}

CacheSpec Attention::cache_spec() const {
  if (!key_) return {.source = options_.cache};
  return {.kv_heads = options_.kv_heads,
          .key_width = options_.head_width,
          .value_width = options_.head_width,
          .window = options_.window};
}

}  // namespace treadle
