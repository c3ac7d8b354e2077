#pragma once

#include <optional>

#include "treadle/nn/linear.h"
#include "treadle/nn/model.h"
#include "treadle/nn/norm.h"
#include "treadle/nn/rope.h"

namespace treadle {

struct LatentAttentionOptions {
  int64_t hidden = 0;
  int64_t heads = 0;
  int64_t query_rank = 0;    // of the query's bottleneck; 0 is none
  int64_t latent_width = 0;  // of the one vector from which all heads' keys and values follow
  int64_t plain_width = 0;   // of the part of a head's query and key without RoPE
  int64_t rope_width = 0;    // of the part with it; all heads share that part of the key
  int64_t value_width = 0;
  float scale = 1;  // of the scores
  float epsilon = 1e-6f;
  bool bias = false;  // in the layers that read or write the residual stream, but for `q_proj`
  RopeOptions rope;
  int64_t cache = 0;  // which of the batch's caches it uses
};

/// DeepSeek's multi-head latent attention. The cache holds a token's latent vector and its turned key, and no head's
/// keys or values are ever made: the query is taken into the latent space, and the mixed latents out of it.
///
/// Its parts are `q_proj` or else `q_a_proj`, `q_a_layernorm` and `q_b_proj`; `kv_a_proj_with_mqa` and
/// `kv_a_layernorm`; `k_b_proj` [heads * latent_width, plain_width] and `v_b_proj` [heads * value_width, latent_width];
/// and `o_proj`.
class LatentAttention {
 public:
  LatentAttention(const Weights& weights, const LatentAttentionOptions& options);

  /// [tokens, hidden] to the same.
  Tensor operator()(const Tensor& x, const Batch& batch) const;

  CacheSpec cache_spec() const { return {.kv_heads = 1, .key_width = options_.latent_width + options_.rope_width}; }

 private:
  LatentAttentionOptions options_;
  Rope rope_;
  Linear query_;  // to the heads, or to the bottleneck
  std::optional<Norm> query_norm_;
  std::optional<Linear> query_up_;
  Linear latent_;
  Linear rope_key_;
  Norm latent_norm_;
  Linear into_latent_;  // these two stack a matrix for each head
  Linear out_of_latent_;
  Linear output_;
};

}  // namespace treadle
