// GGUF's metadata and tensor names, translated to Hugging Face's.
#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/io/gguf.h"
#include "treadle/models/architecture.h"
#include "treadle/models/expert_tensors.h"
#include "treadle/quant/codec.h"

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

constexpr std::string_view rope_path = "rope_parameters.";

/// The tensors that stand for lists among RoPE's parameters.
const std::vector<Rename>& rope_lists() {
  static const std::vector<Rename> lists = {{"rope_freqs.weight", "pair_factors"},
                                            {"rope_factors_long.weight", "long_factor"},
                                            {"rope_factors_short.weight", "short_factor"}};
  return lists;
}

/// A family's own renames, and then the common ones that they do not replace.
std::vector<Rename> with_common(std::vector<Rename> renames, const std::vector<Rename>& common) {
  for (const Rename& rename : common) {
    if (std::ranges::find(renames, rename.gguf, &Rename::gguf) == renames.end()) renames.push_back(rename);
  }
  return renames;
}

/// "blk.3.attn_q.bias" as "layers.3.self_attn.q_proj.bias". A name that no rename fits stays as it is.
std::string translate_name(const std::string& name, const std::vector<Rename>& renames) {
  constexpr std::string_view block = "blk.";
  std::string pattern = name;
  std::string layer;
  if (name.starts_with(block)) {
    layer = name.substr(block.size(), name.find('.', block.size()) - block.size());
    pattern.replace(block.size(), layer.size(), "*");
  }
  for (const Rename& rename : renames) {
    if (pattern != rename.gguf && !pattern.starts_with(rename.gguf + ".")) continue;
    std::string translated = rename.hugging_face + pattern.substr(rename.gguf.size());
    if (const size_t star = translated.find('*'); star != std::string::npos) translated.replace(star, 1, layer);
    return translated;
  }
  return name;
}

Json read_rope_factors(const TensorEntry& entry) {
  const Tensor& tensor = entry.tensor();
  if (!is_float(tensor.dtype()) || tensor.count() > most_head_width) {
    fail(ErrorKind::invalid_data, "{}: {} is {}, but must hold a float for each pair of a head's values.",
         entry.file.string(), entry.name, to_string(tensor));
  }
  std::vector<float> factors(tensor.count());
  quant::decode(tensor.dtype(), tensor.host_data(), factors);
  return Json::array_of(std::vector<double>(factors.begin(), factors.end()));
}

/// GGUF's scaling is linear unless it is named, and a factor of 0 or 1 is none.
void settle_rope_type(Json& rope, const ModelConfig& stored, const std::string& prefix) {
  const double factor = stored.number(prefix + "rope.scaling.factor", stored.number(prefix + "rope.scale_linear", 0));
  const Json type = rope.find("rope_type") ? rope.at("rope_type") : "linear";
  if (type == "none" || (type == "linear" && (factor == 0 || factor == 1))) {
    rope.set("rope_type", "default");
  } else if (type == "linear") {
    rope.set("rope_type", type);
    rope.set("factor", factor);
  }
}

/// The metadata without the tokenizer's large lists.
ModelConfig stored_settings(const GgufFile& file) {
  Json::Object settings;
  for (const auto& member : file.metadata().object()) {
    if (!member.first.starts_with("tokenizer.")) settings.push_back(member);
  }
  return {std::move(settings), file.path().string()};
}

ModelConfig translate_config(const GgufFile& file, const ModelConfig& stored, const Architecture& architecture) {
  const std::string prefix = architecture.gguf.name + ".";
  const std::vector<Rename> renames = with_common(architecture.gguf.keys, common_keys());
  Json fields = Json::Object{{"model_type", architecture.name}};
  Json rope = Json::Object{};
  ModelConfig::Spellings spellings;
  for (const auto& [key, field] : renames) {
    // A key that is absent becomes null, so that no default of the family stands in for it.
    const Json* found = stored.fields().find(prefix + key);
    if (found == nullptr && spellings.contains(field)) continue;  // the family has another key for it
    const Json value = found != nullptr ? *found : Json();
    if (field.starts_with(rope_path)) {
      rope.set(field.substr(rope_path.size()), value);
    } else {
      fields.set(field, value);
    }
    spellings[field] = prefix + key;
  }
  for (const auto& [key, neutral] :
       {std::pair{"rope.scaling.attn_factor", 1}, {"rope.scaling.yarn_log_multiplier", 0}}) {
    if (std::ranges::find(renames, key, &Rename::gguf) == renames.end()) stored.refuse_unless(prefix + key, neutral);
  }

  settle_rope_type(rope, stored, prefix);
  for (const auto& [tensor, field] : rope_lists()) {
    if (const TensorEntry* factors = file.find(tensor)) rope.set(field, read_rope_factors(*factors));
    spellings[std::string(rope_path) + field] = tensor;
  }
  if (rope.find("long_factor") != nullptr) rope.set("rope_type", "longrope");
  fields.set("rope_parameters", std::move(rope));

  const TensorEntry* embedding = file.find("token_embd.weight");
  if (!fields.find("vocab_size") && embedding != nullptr && !embedding->shape.empty()) {
    fields.set("vocab_size", embedding->shape[0]);
  }
  fields.set("tie_word_embeddings", file.find("output.weight") == nullptr);
  fields.set("attention_bias", file.find("blk.0.attn_q.bias") != nullptr);
  fields.set("mlp_bias", file.find("blk.0.ffn_up.bias") != nullptr);
  return {std::move(fields), stored.source(), std::move(spellings)};
}

}  // namespace

Checkpoint gguf_checkpoint(const GgufFile& file) {
  const ModelConfig stored = stored_settings(file);
  if (file.tensors().empty()) {
    fail(ErrorKind::invalid_data, "{} holds no weights. A vocabulary alone serves only to tokenize.", stored.source());
  }
  const Architecture& architecture = find_gguf_architecture(stored);
  Checkpoint checkpoint = {.source = stored.source(), .config = translate_config(file, stored, architecture)};
  checkpoint.config.add_defaults(architecture.defaults);

  const std::vector<Rename> renames = with_common(architecture.gguf.tensors, common_tensors());
  for (const TensorEntry& entry : file.tensors()) {
    if (std::ranges::find(rope_lists(), entry.name, &Rename::gguf) != rope_lists().end()) continue;
    checkpoint.add(translate_name(entry.name, renames), entry);
  }
  if (architecture.gguf.adapt) architecture.gguf.adapt(checkpoint);
  stack_experts(checkpoint);
  return checkpoint;
}

}  // namespace treadle
