#pragma once

#include <optional>
#include <string>
#include <vector>

#include "treadle/nn/linear.h"
#include "treadle/nn/model.h"
#include "treadle/nn/norm.h"
#include "treadle/nn/rope.h"
#include "treadle/ops/attention/paged_attention.h"
#include "treadle/ops/cache/rope_write_cache.h"

namespace treadle {

/// What a checkpoint calls the parts that families name differently.
struct AttentionNames {
  std::string output = "o_proj";
  std::string query_norm = "q_norm";
  std::string key_norm = "k_norm";
};

/// Where a layer's keys and values come from.
enum class KeySource {
  projections,
  one_projection,  // `k_proj` gives both; the value is taken before the key's norm and RoPE
  earlier_layer,   // which wrote them to `cache` earlier in the step
};

struct AttentionOptions {
  int64_t hidden = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_width = 0;
  int64_t window = 0;          // a query sees itself and window - 1 keys; 0 is no limit
  std::optional<float> scale;  // of the scores; 1 / sqrt(head_width) where it is absent
  std::optional<Rope> rope;
  bool qkv_bias = false;
  bool output_bias = false;
  std::optional<float> head_norm_epsilon;  // where it is set, each head of the query and the key has an RMS norm
  int64_t cache = 0;                       // which of the batch's caches it uses

  float soft_cap = 0;         // of the scores; 0 is none
  bool causal = true;         // otherwise a sequence must come whole, in one batch
  bool sinks = false;         // the weight `sinks` [heads]
  std::vector<float> slopes;  // ALiBi's, one for each head, or none
  bool output_gate = false;  // `q_proj` gives each head a query and then a gate, whose sigmoid scales the head's result
  std::optional<float> value_norm_epsilon;  // where it is set, each head of the value has an RMS norm with no weight
  KeySource keys = KeySource::projections;
  AttentionNames names;
  bool norms_span_heads = false;  // the query and the key each have one norm over all their heads
};

/// The slopes that the ALiBi paper gives that many heads. With a power of two, the last is 2^-most_bias.
std::vector<float> alibi_slopes(int64_t heads, double most_bias = 8);

/// Self-attention over the paged cache, or within each sequence of a packed batch.
class Attention {
 public:
  /// Its parts are `q_proj`, `k_proj`, `v_proj` and those in `options.names`.
  Attention(const Weights& weights, const AttentionOptions& options);
  /// For a checkpoint that stacks the query's, the key's and the value's rows in one layer.
  Attention(const Weights& fused, const Weights& output, const AttentionOptions& options);

  /// [tokens, hidden] to the same.
  Tensor operator()(const Tensor& x, const Batch& batch) const;

  CacheSpec cache_spec() const;

 private:
  AttentionAttributes attributes() const;
  Tensor turn(const Tensor& x, const Batch& batch) const;
  Tensor store_keys(const QueryKeyValue& x, const Batch& batch) const;
  Tensor attend_cached(const QueryKeyValue& x, const Batch& batch) const;
  Tensor attend_packed(const QueryKeyValue& x, const Batch& batch) const;

  AttentionOptions options_;
  Linear query_;
  std::optional<Linear> key_;
  std::optional<Linear> value_;
  Linear output_;
  std::optional<Norm> query_norm_;
  std::optional<Norm> key_norm_;
  std::optional<Norm> value_norm_;
  HeadTerms terms_;
};

}  // namespace treadle
