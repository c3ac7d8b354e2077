// Llama 1 to 3 and SmolLM: pre-norm blocks of grouped-query attention with RoPE, and a gated MLP.
// Mistral is the same with a sliding window.
#include "treadle/models/families/llama.h"

#include <algorithm>
#include <utility>

#include "treadle/models/decoder_builder.h"
#include "treadle/models/families/built_in.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/layer_config.h"
#include "treadle/models/saving/gguf_export.h"

namespace treadle::families {
namespace {

std::unique_ptr<Model> build(const ModelConfig& config, const Weights& weights) {
  const bool bias = config.flag("attention_bias");
  return build_llama(config, weights, {.qkv_bias = bias, .output_bias = bias, .mlp_bias = config.flag("mlp_bias")});
}

std::unique_ptr<Model> build_mistral(const ModelConfig& config, const Weights& weights) {
  return build_llama(config, weights, {.windows = read_windows(config)});
}

/// GGUF calls Mistral and Mixtral Llamas.
void adapt_gguf(Checkpoint& checkpoint) {
  restore_rotary_rows(checkpoint);
  if (checkpoint.config.number("sliding_window", 0) != 0) checkpoint.config.set("model_type", "mistral");
  if (checkpoint.config.number("num_local_experts", 0) != 0) checkpoint.config.set("model_type", "mixtral");
}

Json mistral_fields(const ModelConfig& config) {
  Json fields = llama_fields(config, {.pair_factors = true});
  fields.set("model_type", "llama");
  state_window(config, read_windows(config), fields);
  return fields;
}

}  // namespace

void restore_rotary_rows(Checkpoint& checkpoint) {
  const int64_t head_width = read_heads(checkpoint.config).head_width;
  for (auto& [name, tensor] : checkpoint.tensors) {
    if (name.find(".q_proj.") == std::string::npos && name.find(".k_proj.") == std::string::npos) continue;
    tensor.restore = [head_width](const Tensor& stored) { return deinterleave_rows(stored, head_width); };
  }
}

std::unique_ptr<Model> build_llama(const ModelConfig& config, const Weights& weights, const LlamaVariant& variant) {
  require_plain_transformer(config, variant.implemented);
  const auto epsilon = static_cast<float>(config.positive("rms_norm_eps"));
  AttentionOptions heads = read_heads(config);
  heads.qkv_bias = variant.qkv_bias;
  heads.output_bias = variant.output_bias;
  if (variant.head_norms) heads.head_norm_epsilon = epsilon;
  const auto window_of = [&](int64_t layer) { return variant.windows.empty() ? 0 : variant.windows.at(layer); };
  const auto rope_of = [&](int64_t layer) { return read_rope(config, heads.head_width, layer_type(window_of(layer))); };

  const auto block = [&](const Weights& own, int64_t layer) -> ResidualBlock::Parts {
    AttentionOptions attention = heads;
    attention.window = window_of(layer);
    attention.rope = Rope(own, rope_of(layer));
    attention.cache = layer;
    if (variant.adjust_attention) variant.adjust_attention(attention, layer);
    FeedForward mlp = variant.mlp ? variant.mlp(own, layer) : nullptr;
    if (!mlp) mlp = GatedMlp(own / "mlp", read_mlp(config, "hidden_act", variant.mlp_bias));
    return {.mixer_norm = Norm::rms(own / "input_layernorm", heads.hidden, epsilon),
            .mixer = Attention(own / "self_attn", attention),
            .mlp_norm = Norm::rms(own / "post_attention_layernorm", heads.hidden, epsilon),
            .mlp = std::move(mlp)};
  };
  int64_t trained_length = 0;
  for (int64_t layer = 0; layer < std::max<int64_t>(std::ssize(variant.windows), 1); ++layer) {
    trained_length = std::max(trained_length, read_trained_length(config, rope_of(layer)));
  }
  return build_decoder(config, weights, {.block = block, .trained_length = trained_length, .epsilon = epsilon});
}

Json::Object llama_defaults(const Json::Object& changes) {
  Json defaults = Json::Object{
      {"vocab_size", 32000},       {"hidden_size", 4096},  {"intermediate_size", 11008},      {"num_hidden_layers", 32},
      {"num_attention_heads", 32}, {"hidden_act", "silu"}, {"max_position_embeddings", 2048}, {"rms_norm_eps", 1e-6},
      {"rope_theta", 10000}};
  for (const auto& [key, value] : changes) defaults.set(key, value);
  return defaults.object();
}

Architecture llama() {
  return {.name = "llama",
          .defaults = llama_defaults(),
          .build = build,
          .gguf = {.name = "llama", .adapt = adapt_gguf},
          .model_class = "LlamaForCausalLM",
          .to_gguf = [] {
            return GgufExport{
                .fields = [](const ModelConfig& config) { return llama_fields(config, {.pair_factors = true}); },
                .tensors = interleave_rotary_rows};
          }};
}

Architecture mistral() {
  return {.name = "mistral",
          .defaults = llama_defaults({{"intermediate_size", 14336},
                                      {"num_key_value_heads", 8},
                                      {"max_position_embeddings", 131072},
                                      {"sliding_window", 4096}}),
          .build = build_mistral,
          .model_class = "MistralForCausalLM",
          .to_gguf = [] { return GgufExport{.fields = mistral_fields, .tensors = interleave_rotary_rows}; }};
}

Architecture ministral() {
  Architecture architecture = mistral();
  architecture.name = "ministral";
  return architecture;
}

}  // namespace treadle::families
