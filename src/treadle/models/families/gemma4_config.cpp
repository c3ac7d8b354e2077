#include "treadle/models/families/gemma4_config.h"

#include <algorithm>
#include <charconv>

#include "treadle/base/format.h"
#include "treadle/models/families/gemma.h"
#include "treadle/models/layer_config.h"

namespace treadle::families {
namespace {

/// The last layer never has a window.
std::vector<int64_t> read_layer_windows(const ModelConfig& config) {
  std::vector<int64_t> windows = read_gemma_windows(config, 6);
  windows.back() = 0;
  return windows;
}

int64_t first_sharing_layer(const ModelConfig& config) {
  const int64_t layers = config.size("num_hidden_layers", most_layers);
  const int64_t sharing = config.has("num_kv_shared_layers") ? config.integer("num_kv_shared_layers") : 0;
  if (sharing < 0 || sharing >= layers)
    config.reject("num_kv_shared_layers", formatted("the model has {} layers", layers));
  return layers - sharing;
}

/// The last layer of the same kind that has keys of its own.
int64_t source_of_keys(const ModelConfig& config, const std::vector<int64_t>& windows, int64_t layer) {
  for (int64_t source = first_sharing_layer(config) - 1; source >= 0; --source) {
    if (windows[source] == windows[layer]) return source;
  }
  config.reject("num_kv_shared_layers", formatted("no layer before them has keys for layer {}", layer));
}

/// The configuration with one layer's sizes, from `per_layer_config` or else from the `global_` fields.
ModelConfig config_of_layer(const ModelConfig& config, int64_t layer, bool full) {
  ModelConfig own = config;
  if (!config.has("per_layer_config")) {
    if (full) own.set("head_dim", config.size("global_head_dim", most_head_width));
    if (full && config.flag("attention_k_eq_v") && config.has("num_global_key_value_heads")) {
      own.set("num_key_value_heads", config.size("num_global_key_value_heads", most_heads));
    }
    return own;
  }
  const ModelConfig all = config.section("per_layer_config");
  for (const auto& [key, unused] : all.fields().object()) {
    int64_t index = -1;
    if (std::from_chars(key.data(), key.data() + key.size(), index).ptr != key.data() + key.size()) all.refuse(key);
    if (index != layer) continue;
    const ModelConfig changes = all.section(key);
    for (const auto& [field, value] : changes.fields().object()) {
      if (value.is_null()) continue;
      if (field != "head_dim" && field != "num_key_value_heads" && field != "intermediate_size") changes.refuse(field);
      own.set(field, changes.size(field));
    }
  }
  return own;
}

/// GGUF gives a size once, or for each layer.
Json size_in_layer(const ModelConfig& config, std::string_view key, size_t layer) {
  if (!config.has(key) || !config.fields().at(key).is_array()) return config.size(key);
  if (layer >= config.list(key).size()) config.reject(key, "it needs an entry for each layer");
  return config.list(key)[layer];
}

void adapt_gguf(Checkpoint& checkpoint) {
  ModelConfig& config = checkpoint.config;
  config.refuse_unless("global_rotary_dim", config.size("global_head_dim"));
  config.refuse_unless("local_rotary_dim", config.size("head_dim"));
  const std::vector<int64_t> windows = read_layer_windows(config);
  Json::Object layers;
  for (size_t layer = 0; layer < windows.size(); ++layer) {
    layers.emplace_back(std::to_string(layer),
                        Json::Object{{"head_dim", config.size(windows[layer] > 0 ? "head_dim" : "global_head_dim")},
                                     {"num_key_value_heads", size_in_layer(config, "num_key_value_heads", layer)},
                                     {"intermediate_size", size_in_layer(config, "intermediate_size", layer)}});
  }
  config.set("per_layer_config", std::move(layers));
  const auto first_full = std::ranges::find(windows, 0) - windows.begin();
  config.set("attention_k_eq_v",
             !checkpoint.tensors.contains(formatted("layers.{}.self_attn.v_proj.weight", first_full)));
  config.set("vocab_size_per_layer_input", config.size("vocab_size"));
  config.set("enable_moe_block", config.number("num_local_experts", 0) > 0);
  drop_shared_projections(checkpoint);
}

}  // namespace

std::vector<Gemma4Layer> read_gemma4_layers(const ModelConfig& config) {
  const auto epsilon = static_cast<float>(config.positive("rms_norm_eps"));
  const std::vector<int64_t> windows = read_layer_windows(config);
  std::vector<Gemma4Layer> layers;
  for (int64_t layer = 0; layer < std::ssize(windows); ++layer) {
    const bool full = windows[layer] == 0;
    const ModelConfig own = config_of_layer(config, layer, full);
    AttentionOptions attention = read_heads(own);
    MlpOptions mlp = read_mlp(own, "hidden_activation");
    attention.window = windows[layer];
    attention.scale = 1;
    attention.qkv_bias = attention.output_bias = config.flag("attention_bias");
    attention.head_norm_epsilon = attention.value_norm_epsilon = epsilon;
    attention.cache = layer;
    if (layer >= first_sharing_layer(config)) {
      attention.keys = KeySource::earlier_layer;
      attention.cache = source_of_keys(config, windows, layer);
      if (layers[attention.cache].attention.head_width != attention.head_width) {
        config.reject("per_layer_config", formatted("layer {} reads the keys of layer {}", layer, attention.cache));
      }
      if (config.flag("use_double_wide_mlp")) mlp.intermediate *= 2;
    } else if (full && config.flag("attention_k_eq_v")) {
      attention.keys = KeySource::one_projection;
    }
    layers.push_back({attention, read_gemma_rope(config, attention.head_width, windows[layer]), mlp});
  }
  return layers;
}

void drop_shared_projections(Checkpoint& checkpoint) {
  for (int64_t layer = first_sharing_layer(checkpoint.config); layer < checkpoint.config.size("num_hidden_layers");
       ++layer) {
    for (const char* part : {"k_proj", "v_proj", "k_norm"}) {
      checkpoint.tensors.erase(formatted("layers.{}.self_attn.{}.weight", layer, part));
    }
  }
}

GgufForm gemma4_gguf() {
  return gemma_gguf({
      .name = "gemma4",
      .keys = {{"attention.key_length", "global_head_dim"},
               {"attention.value_length", "global_v_head_dim"},
               {"attention.key_length_swa", "head_dim"},
               {"attention.shared_kv_layers", "num_kv_shared_layers"},
               {"embedding_length_per_layer_input", "hidden_size_per_layer_input"},
               {"expert_used_count", "top_k_experts"},
               {"rope.dimension_count", "global_rotary_dim"},
               {"rope.dimension_count_swa", "local_rotary_dim"}},
      .tensors = {{"per_layer_token_embd", "embed_tokens_per_layer"},
                  {"per_layer_model_proj", "per_layer_model_projection"},
                  {"per_layer_proj_norm", "per_layer_projection_norm"},
                  {"blk.*.inp_gate", "layers.*.per_layer_input_gate"},
                  {"blk.*.proj", "layers.*.per_layer_projection"},
                  {"blk.*.post_norm", "layers.*.post_per_layer_input_norm"},
                  {"blk.*.layer_output_scale.weight", "layers.*.layer_scalar"},
                  {"blk.*.pre_ffw_norm_2", "layers.*.pre_feedforward_layernorm_2"},
                  {"blk.*.post_ffw_norm_1", "layers.*.post_feedforward_layernorm_1"},
                  {"blk.*.post_ffw_norm_2", "layers.*.post_feedforward_layernorm_2"},
                  {"blk.*.ffn_gate_inp.scale", "layers.*.router.scale"},
                  {"blk.*.ffn_down_exps.scale", "layers.*.router.per_expert_scale"},
                  {"blk.*.ffn_gate_inp", "layers.*.router.proj"},
                  {"blk.*.ffn_gate_up_exps", "layers.*.experts.gate_up_proj"},
                  {"blk.*.ffn_gate_exps", "layers.*.experts.gate_proj"},
                  {"blk.*.ffn_up_exps", "layers.*.experts.up_proj"},
                  {"blk.*.ffn_down_exps", "layers.*.experts.down_proj"}},
      .adapt = adapt_gguf,
  });
}

}  // namespace treadle::families
