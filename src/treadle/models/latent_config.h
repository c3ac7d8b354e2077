// Multi-head latent attention in configurations and checkpoints.
#pragma once

#include "treadle/models/checkpoint.h"
#include "treadle/models/published.h"
#include "treadle/nn/latent_attention.h"

namespace treadle {

/// From `q_lora_rank`, `kv_lora_rank`, `qk_nope_head_dim`, `qk_rope_head_dim`, `v_head_dim`, `rope_interleave` and the
/// usual fields. With a stretched RoPE, `mscale_all_dim` enlarges all of a score.
LatentAttentionOptions read_latent_attention(const ModelConfig& config);

/// Gives each layer the two stacks that LatentAttention asks for, `k_b_proj` and `v_b_proj`: from `kv_b_proj`, or from
/// GGUF's tensors of those names, which have a dimension for the heads.
void arrange_latent_tensors(Checkpoint& checkpoint);
/// The way back, to `kv_b_proj`.
void join_latent_tensors(const ModelConfig& config, TensorPlan& plan);

}  // namespace treadle
