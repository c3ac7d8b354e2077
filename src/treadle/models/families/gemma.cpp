// Gemma 2 and 3: a norm on both sides of each half of a block, windows in most layers, and a scaled embedding.
// Gemma 2 caps its scores; Gemma 3 normalizes the heads of the query and the key instead.
#include "treadle/models/families/gemma.h"

#include <cmath>

#include "treadle/models/decoder_builder.h"
#include "treadle/models/families/built_in.h"
#include "treadle/models/families/llama.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/layer_config.h"
#include "treadle/models/saving/folder_config.h"
#include "treadle/models/saving/gguf_export.h"

namespace treadle::families {
namespace {

float read_cap(const ModelConfig& config, std::string_view key) {
  return config.number(key, 0) == 0 ? 0 : static_cast<float>(config.positive(key));
}

template <int version>
std::unique_ptr<Model> build(const ModelConfig& config, const Weights& weights) {
  require_plain_transformer(config, {"final_logit_softcapping", version == 2 ? "attn_logit_softcapping" : ""});
  const auto epsilon = static_cast<float>(config.positive("rms_norm_eps"));
  const MlpOptions mlp = read_mlp(config, "hidden_activation");
  const std::vector<int64_t> windows = read_gemma_windows(config, version == 2 ? 2 : 6);
  AttentionOptions attention = read_heads(config);
  attention.scale = static_cast<float>(1 / std::sqrt(config.positive("query_pre_attn_scalar")));
  attention.qkv_bias = attention.output_bias = config.flag("attention_bias");
  attention.soft_cap = read_cap(config, "attn_logit_softcapping");
  if (version == 3) attention.head_norm_epsilon = epsilon;
  const RopeOptions full_rope = read_rope(config, attention.head_width);

  const auto block = [&](const Weights& own, int64_t layer) -> ResidualBlock::Parts {
    const auto norm = [&](std::string_view name) { return Norm::rms(own / name, mlp.hidden, epsilon); };
    attention.window = windows[layer];
    attention.rope =
        Rope(own, version == 2 ? full_rope : read_gemma_rope(config, attention.head_width, windows[layer]));
    attention.cache = layer;
    return {.mixer_norm = norm("input_layernorm"),
            .mixer = Attention(own / "self_attn", attention),
            .mlp_norm = norm("pre_feedforward_layernorm"),
            .mlp = GatedMlp(own / "mlp", mlp),
            .mixer_output_norm = norm("post_attention_layernorm"),
            .mlp_output_norm = norm("post_feedforward_layernorm")};
  };
  return build_decoder(config, weights,
                       {.block = block,
                        .trained_length = read_trained_length(config, full_rope),
                        .epsilon = epsilon,
                        .scales = read_gemma_scales(config)});
}

/// A norm multiplies by 1 + its weight. GGUF stores that sum.
void adapt_safetensors(Checkpoint& checkpoint) {
  for (auto& [name, tensor] : checkpoint.tensors) {
    if (name.ends_with("norm.weight")) tensor.restore = add_one;
  }
}

void publish(const ModelConfig& /*config*/, TensorPlan& plan) {
  for (auto& [name, tensor] : plan) {
    if (name.ends_with("norm.weight")) subtract_one(tensor);
  }
}

/// GGUF leaves out the scale of the scores. It follows the head's width in every size but 27B, known by its layers.
int64_t implied_scalar(const ModelConfig& config, int version) {
  const AttentionOptions heads = read_heads(config);
  const bool largest = config.size("num_hidden_layers") == (version == 2 ? 46 : 62);
  return largest ? heads.hidden / heads.heads : heads.head_width;
}

template <int version>
void adapt_gguf(Checkpoint& checkpoint) {
  checkpoint.config.set("query_pre_attn_scalar", implied_scalar(checkpoint.config, version));
}

template <int version>
Json gguf_fields(const ModelConfig& config) {
  require_in_gguf(config, "query_pre_attn_scalar",
                  config.positive("query_pre_attn_scalar") == static_cast<double>(implied_scalar(config, version)));
  require_in_gguf(config, "attention_bias", !config.flag("attention_bias"));
  Json fields = llama_fields(config, {.activation_key = "hidden_activation", .activation = Activation::gelu_tanh});
  constexpr int64_t period = version == 2 ? 2 : 6;
  const int64_t window = config.size("sliding_window", most_positions);
  const std::vector<int64_t> windows = read_gemma_windows(config, period);
  for (int64_t layer = 0; layer < std::ssize(windows); ++layer) {
    require_in_gguf(config, config.has("layer_types") ? "layer_types" : "sliding_window_pattern",
                    windows[layer] == ((layer + 1) % period == 0 ? 0 : window));
  }
  fields.set("sliding_window", window);
  for (const char* key : {"attn_logit_softcapping", "final_logit_softcapping"}) {
    const double cap = read_cap(config, key);
    require_in_gguf(config, key, cap != 0 || version == 3);  // llama.cpp always caps Gemma 2
    if (cap != 0) fields.set(key, cap);
  }
  if (version == 2) return fields;
  const RopeOptions local = read_gemma_rope(config, read_heads(config).head_width, window);
  const auto* scaling = std::get_if<LinearScaling>(&local.scaling);
  require_in_gguf(config, rope_key(config), scaling != nullptr && scaling->factor == 1);
  fields.set("rope_local_base_freq", local.theta);
  return fields;
}

void to_folder(const ModelConfig& config, Json& fields) {
  if (const Json* pattern = config.fields().find("sliding_window_pattern"); pattern != nullptr && pattern->is_array()) {
    config.refuse("sliding_window_pattern", "A folder needs it as a period.");
  }
  state_attention(config, fields);
}

}  // namespace

Json::Object gemma_defaults(const Json::Object& changes) {
  Json::Object all = {{"hidden_size", 2304},
                      {"intermediate_size", 9216},
                      {"num_hidden_layers", 26},
                      {"num_attention_heads", 8},
                      {"num_key_value_heads", 4},
                      {"head_dim", 256},
                      {"hidden_activation", "gelu_pytorch_tanh"},
                      {"max_position_embeddings", 131072},
                      {"query_pre_attn_scalar", 256},
                      {"sliding_window", 4096},
                      {"tie_word_embeddings", true}};
  all.insert(all.end(), changes.begin(), changes.end());
  return llama_defaults(all);
}

GgufForm gemma_gguf(GgufForm own) {
  own.keys.insert(own.keys.end(), {{"attention.sliding_window_pattern", "sliding_window_pattern"},
                                   {"rope.freq_base_swa", "rope_local_base_freq"}});
  own.tensors.insert(own.tensors.end(), {{"blk.*.post_attention_norm", "layers.*.post_attention_layernorm"},
                                         {"blk.*.ffn_norm", "layers.*.pre_feedforward_layernorm"},
                                         {"blk.*.post_ffw_norm", "layers.*.post_feedforward_layernorm"}});
  return own;
}

std::vector<int64_t> read_gemma_windows(const ModelConfig& config, int64_t period) {
  if (config.has("layer_types")) return read_windows(config);
  constexpr std::string_view key = "sliding_window_pattern";
  std::vector<int64_t> windows = read_windows(config);
  const bool listed = config.has(key) && config.fields().at(key).is_array();
  if (listed && config.list(key).size() != windows.size()) config.reject(key, "it needs an entry for each layer");
  if (!listed && config.has(key)) period = config.size(key);
  for (int64_t layer = 0; layer < std::ssize(windows); ++layer) {
    if (listed ? !config.list(key)[layer].boolean(key) : (layer + 1) % period == 0) windows[layer] = 0;
  }
  return windows;
}

RopeOptions read_gemma_rope(const ModelConfig& config, int64_t head_width, int64_t window) {
  if (window == 0) return read_rope(config, head_width);
  ModelConfig local = config;
  local.set("rope_scaling", nullptr);
  local.set("rope_theta", config.positive("rope_local_base_freq", 10000));
  if (!config.section("rope_parameters").has("sliding_attention")) local.set("rope_parameters", nullptr);
  return read_rope(local, head_width, "sliding_attention");
}

EndScales read_gemma_scales(const ModelConfig& config) {
  return {.embedding = std::sqrt(static_cast<float>(config.size("hidden_size"))),
          .logit_cap = read_cap(config, "final_logit_softcapping")};
}

Architecture gemma2() {
  return {.name = "gemma2",
          .defaults = gemma_defaults({{"vocab_size", 256000},
                                      {"max_position_embeddings", 8192},
                                      {"attn_logit_softcapping", 50},
                                      {"final_logit_softcapping", 30}}),
          .build = build<2>,
          .adapt_safetensors = adapt_safetensors,
          .gguf = gemma_gguf({.name = "gemma2", .adapt = adapt_gguf<2>}),
          .published = {.tensors = publish},
          .model_class = "Gemma2ForCausalLM",
          .to_gguf = [] { return GgufExport{.fields = gguf_fields<2>}; },
          .to_folder = to_folder};
}

Architecture gemma3() {
  return {.name = "gemma3_text",
          .defaults = gemma_defaults({{"vocab_size", 262208}, {"rope_theta", 1000000}}),
          .build = build<3>,
          .adapt_safetensors = adapt_safetensors,
          .gguf = gemma_gguf({.name = "gemma3", .adapt = adapt_gguf<3>}),
          .published = {.tensors = publish},
          .model_class = "Gemma3ForCausalLM",
          .to_gguf = [] { return GgufExport{.fields = gguf_fields<3>}; },
          .to_folder = to_folder};
}

}  // namespace treadle::families
