// gpt-oss: attention with sinks, windowed in every other layer, and experts with biases and a clamped gate.
#include "treadle/models/expert_config.h"
#include "treadle/models/families/built_in.h"
#include "treadle/models/families/gpt_oss_tensors.h"
#include "treadle/models/families/llama.h"
#include "treadle/models/layer_config.h"
#include "treadle/models/saving/folder_config.h"
#include "treadle/models/saving/gguf_export.h"

namespace treadle::families {
namespace {

std::vector<int64_t> alternating_windows(const ModelConfig& config) {
  std::vector<int64_t> windows = read_windows(config);
  if (config.has("layer_types")) return windows;
  for (size_t layer = 1; layer < windows.size(); layer += 2) windows[layer] = 0;
  return windows;
}

std::unique_ptr<Model> build(const ModelConfig& config, const Weights& weights) {
  config.refuse_unless("hidden_act", "silu");
  MixtureOptions mixture = read_mixture(config, {.intermediate = "intermediate_size"});
  mixture.clamp = {.limit = static_cast<float>(config.positive("swiglu_limit")),
                   .alpha = static_cast<float>(config.positive("swiglu_alpha"))};
  mixture.bias = true;
  mixture.router = "router";
  const bool bias = config.flag("attention_bias", true);
  return build_llama(config, weights,
                     {.qkv_bias = bias,
                      .output_bias = bias,
                      .windows = alternating_windows(config),
                      .implemented = {"num_local_experts"},
                      .adjust_attention = [](AttentionOptions& attention, int64_t) { attention.sinks = true; },
                      .mlp = [&](const Weights& layer, int64_t) { return MixtureOfExperts(layer / "mlp", mixture); }});
}

/// GGUF has no key for YaRN's `truncate`, which is false in every published model.
void adapt_gguf(Checkpoint& checkpoint) {
  Json rope = checkpoint.config.fields().at("rope_parameters");
  rope.set("truncate", false);
  checkpoint.config.set("rope_parameters", std::move(rope));
}

Json gguf_fields(const ModelConfig& config) {
  require_in_gguf(config, "attention_bias", config.flag("attention_bias", true));
  for (const auto& [key, usual] : {std::pair{"swiglu_limit", 7.0}, {"swiglu_alpha", 1.702}}) {
    require_in_gguf(config, key, config.positive(key) == usual);
  }
  RopeOptions rope = read_rope(config, read_heads(config).head_width);
  if (auto* yarn = std::get_if<YarnScaling>(&rope.scaling)) {
    require_in_gguf(config, rope_key(config), !yarn->truncate);
    yarn->truncate = true;  // which needs no key
  }
  Json fields = llama_fields(config, {.rope = rope});
  const std::vector<int64_t> windows = alternating_windows(config);
  for (size_t layer = 0; layer < windows.size(); ++layer) {
    require_in_gguf(config, "layer_types", (windows[layer] != 0) == (layer % 2 == 0));
  }
  const MixtureOptions mixture = read_mixture(config, {.intermediate = "intermediate_size"});
  fields.set("sliding_window", windows[0]);
  fields.set("num_local_experts", mixture.experts);
  fields.set("num_experts_per_tok", mixture.routing.chosen);
  fields.set("moe_intermediate_size", mixture.intermediate);
  return fields;
}

void to_folder(const ModelConfig& config, Json& fields) {
  state_attention(config, fields);
  erase_fields(fields, {"num_experts", "moe_intermediate_size"});
  fields.set("swiglu_limit", config.positive("swiglu_limit"));  // transformers refuses an integer
  // Without these, transformers takes the published model's YaRN.
  if (fields.find("rope_scaling") == nullptr) fields.set("rope_scaling", Json::Object{{"rope_type", "default"}});
}

}  // namespace

Architecture gpt_oss() {
  const Json::Object yarn = {
      {"rope_type", "yarn"}, {"factor", 32}, {"truncate", false}, {"original_max_position_embeddings", 4096}};
  return {.name = "gpt_oss",
          .defaults = llama_defaults({{"vocab_size", 201088},
                                      {"hidden_size", 2880},
                                      {"intermediate_size", 2880},
                                      {"num_hidden_layers", 36},
                                      {"num_attention_heads", 64},
                                      {"num_key_value_heads", 8},
                                      {"head_dim", 64},
                                      {"sliding_window", 128},
                                      {"max_position_embeddings", 131072},
                                      {"rms_norm_eps", 1e-5},
                                      {"rope_theta", 150000},
                                      {"rope_parameters", yarn},
                                      {"num_experts", 128},
                                      {"num_experts_per_tok", 4},
                                      {"swiglu_alpha", 1.702},
                                      {"swiglu_limit", 7}}),
          .build = build,
          .adapt_safetensors = unfuse_gpt_oss_experts,
          .gguf = {.name = "gpt-oss",
                   .tensors = {{"blk.*.post_attention_norm", "layers.*.post_attention_layernorm"},
                               {"blk.*.attn_sinks.weight", "layers.*.self_attn.sinks"},
                               {"blk.*.ffn_gate_inp", "layers.*.mlp.router"}},
                   .adapt = adapt_gguf},
          .quantization = "mxfp4",
          .published = {.tensors = fuse_gpt_oss_experts},
          .model_class = "GptOssForCausalLM",
          .to_gguf = [] { return GgufExport{.fields = gguf_fields}; },
          .to_folder = to_folder};
}

}  // namespace treadle::families
