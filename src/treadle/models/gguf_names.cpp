#include "treadle/models/gguf_names.h"

#include <algorithm>

namespace treadle {
namespace {

const std::vector<Rename>& common_keys() {
  static const std::vector<Rename> keys = {
      {"vocab_size", "vocab_size"},
      {"context_length", "max_position_embeddings"},
      {"embedding_length", "hidden_size"},
      {"feed_forward_length", "intermediate_size"},
      {"block_count", "num_hidden_layers"},
      {"expert_count", "num_local_experts"},
      {"expert_used_count", "num_experts_per_tok"},
      {"expert_feed_forward_length", "moe_intermediate_size"},
      {"attention.head_count", "num_attention_heads"},
      {"attention.head_count_kv", "num_key_value_heads"},
      {"attention.key_length", "head_dim"},
      {"attention.value_length", "v_head_dim"},
      {"attention.layer_norm_rms_epsilon", "rms_norm_eps"},
      {"attention.layer_norm_epsilon", "layer_norm_epsilon"},
      {"attention.sliding_window", "sliding_window"},
      {"attention.causal", "is_causal"},
      {"attention.scale", "attention_multiplier"},
      {"attention.clamp_kqv", "clip_qkv"},
      {"attention.max_alibi_bias", "alibi_bias_max"},
      {"attn_logit_softcapping", "attn_logit_softcapping"},
      {"final_logit_softcapping", "final_logit_softcapping"},
      {"logit_scale", "logit_scale"},
      {"embedding_scale", "embedding_multiplier"},
      {"residual_scale", "residual_multiplier"},
      {"rope.dimension_count", "rotary_dim"},
      {"rope.dimension_sections", "rope_parameters.mrope_section"},
      {"rope.freq_base", "rope_parameters.rope_theta"},
      {"rope.scaling.type", "rope_parameters.rope_type"},
      {"rope.scaling.factor", "rope_parameters.factor"},
      {"rope.scaling.original_context_length", "rope_parameters.original_max_position_embeddings"},
      {"rope.scaling.yarn_attn_factor", "rope_parameters.attention_factor"},
      {"rope.scaling.yarn_beta_fast", "rope_parameters.beta_fast"},
      {"rope.scaling.yarn_beta_slow", "rope_parameters.beta_slow"},
      {"rope.scaling.yarn_ext_factor", "rope_parameters.extrapolation_factor"},
      {"attention.temperature_scale", "rope_parameters.llama_4_scaling_beta"},
  };
  return keys;
}

const std::vector<Rename>& common_tensors() {
  static const std::vector<Rename> tensors = {
      {"token_embd", "embed_tokens"},
      {"output_norm", "norm"},
      {"output", "lm_head"},
      {"blk.*.attn_norm", "layers.*.input_layernorm"},
      {"blk.*.attn_q", "layers.*.self_attn.q_proj"},
      {"blk.*.attn_k", "layers.*.self_attn.k_proj"},
      {"blk.*.attn_v", "layers.*.self_attn.v_proj"},
      {"blk.*.attn_output", "layers.*.self_attn.o_proj"},
      {"blk.*.attn_q_norm", "layers.*.self_attn.q_norm"},
      {"blk.*.attn_k_norm", "layers.*.self_attn.k_norm"},
      {"blk.*.ffn_norm", "layers.*.post_attention_layernorm"},
      {"blk.*.ffn_gate", "layers.*.mlp.gate_proj"},
      {"blk.*.ffn_up", "layers.*.mlp.up_proj"},
      {"blk.*.ffn_down", "layers.*.mlp.down_proj"},
      {"blk.*.ffn_gate_inp", "layers.*.mlp.gate"},
      {"blk.*.ffn_gate_exps", "layers.*.mlp.experts.gate_proj"},
      {"blk.*.ffn_up_exps", "layers.*.mlp.experts.up_proj"},
      {"blk.*.ffn_gate_up_exps", "layers.*.mlp.experts.gate_up_proj"},
      {"blk.*.ffn_down_exps", "layers.*.mlp.experts.down_proj"},
      {"blk.*.ffn_gate_shexp", "layers.*.mlp.shared_experts.gate_proj"},
      {"blk.*.ffn_up_shexp", "layers.*.mlp.shared_experts.up_proj"},
      {"blk.*.ffn_down_shexp", "layers.*.mlp.shared_experts.down_proj"},
  };
  return tensors;
}

std::vector<Rename> with_common(std::vector<Rename> renames, const std::vector<Rename>& common) {
  for (const Rename& rename : common) {
    if (std::ranges::find(renames, rename.gguf, &Rename::gguf) == renames.end()) renames.push_back(rename);
  }
  return renames;
}

/// Replaces the first spelling `from` that begins the name. A star stands for the name's second part, a layer's number.
std::optional<std::string> translate(const std::string& name, const std::vector<Rename>& renames,
                                     std::string Rename::* from, std::string Rename::* to) {
  const size_t start = name.find('.') + 1;
  const std::string layer = name.substr(start, name.find_first_not_of("0123456789", start) - start);
  std::string pattern = name;
  if (!layer.empty()) pattern.replace(start, layer.size(), "*");
  for (const Rename& rename : renames) {
    if (pattern != rename.*from && !pattern.starts_with(rename.*from + ".")) continue;
    std::string translated = rename.*to + pattern.substr((rename.*from).size());
    if (const size_t star = translated.find('*'); star != std::string::npos) translated.replace(star, 1, layer);
    return translated;
  }
  return std::nullopt;
}

}  // namespace

const std::vector<Rename>& rope_lists() {
  static const std::vector<Rename> lists = {{"rope_freqs.weight", "pair_factors"},
                                            {"rope_factors_long.weight", "long_factor"},
                                            {"rope_factors_short.weight", "short_factor"}};
  return lists;
}

std::vector<Rename> key_renames(const GgufForm& form) { return with_common(form.keys, common_keys()); }

std::vector<Rename> tensor_renames(const GgufForm& form) { return with_common(form.tensors, common_tensors()); }

std::optional<std::string> name_from_gguf(const std::string& name, const std::vector<Rename>& renames) {
  return translate(name, renames, &Rename::gguf, &Rename::hugging_face);
}

std::optional<std::string> name_in_gguf(const std::string& name, const std::vector<Rename>& renames) {
  return translate(name, renames, &Rename::hugging_face, &Rename::gguf);
}

}  // namespace treadle
