#pragma once

#include <optional>

#include "treadle/nn/linear.h"
#include "treadle/nn/model.h"
#include "treadle/nn/norm.h"
#include "treadle/nn/rope.h"

namespace treadle {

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
};

/// Causal self-attention over the paged cache.
class Attention {
 public:
  /// Its parts are `q_proj`, `k_proj`, `v_proj`, `o_proj` and, with head norms, `q_norm` and `k_norm`.
  Attention(const Weights& weights, const AttentionOptions& options);
  /// For a checkpoint that stacks the query's, the key's and the value's rows in one layer.
  Attention(const Weights& fused, const Weights& output, const AttentionOptions& options);

  /// [tokens, hidden] to the same.
  Tensor operator()(const Tensor& x, const Batch& batch) const;

  CacheSpec cache_spec() const;

 private:
  AttentionOptions options_;
  Linear query_;
  Linear key_;
  Linear value_;
  Linear output_;
  std::optional<Norm> query_norm_;
  std::optional<Norm> key_norm_;
};

}  // namespace treadle
