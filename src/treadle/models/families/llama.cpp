// Llama 1 to 3 and SmolLM: pre-norm blocks of grouped-query attention with RoPE, and a gated MLP.
// Mistral is the same with a sliding window.
#include "treadle/models/families/llama.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/models/families/built_in.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/layer_config.h"
#include "treadle/nn/attention.h"
#include "treadle/nn/decoder.h"
#include "treadle/nn/mlp.h"
#include "treadle/ops/elementwise/binary.h"

namespace treadle::families {
namespace {

class LlamaBlock : public Block {
 public:
  LlamaBlock(const Weights& weights, const AttentionOptions& attention, const MlpOptions& mlp, float epsilon)
      : attention_norm_(Norm::rms(weights / "input_layernorm", attention.hidden, epsilon)),
        attention_(weights / "self_attn", attention),
        mlp_norm_(Norm::rms(weights / "post_attention_layernorm", mlp.hidden, epsilon)),
        mlp_(weights / "mlp", mlp) {}

  Tensor forward(const Tensor& x, const Batch& batch) const override {
    const Tensor h = x + attention_(attention_norm_(x), batch);
    return h + mlp_(mlp_norm_(h));
  }

  CacheSpec cache_spec() const override { return attention_.cache_spec(); }

 private:
  Norm attention_norm_;
  Attention attention_;
  Norm mlp_norm_;
  GatedMlp mlp_;
};

AttentionOptions read_heads(const ModelConfig& config) {
  const int64_t hidden = config.size("hidden_size");
  const int64_t heads = config.size("num_attention_heads", most_heads);
  const int64_t kv_heads = config.has("num_key_value_heads") ? config.size("num_key_value_heads") : heads;
  if (heads % kv_heads != 0) config.reject("num_key_value_heads", formatted("it must divide the {} heads", heads));
  const int64_t width = config.has("head_dim") ? config.size("head_dim", most_head_width) : hidden / heads;
  if (width < 1 || width > most_head_width) config.reject("hidden_size", formatted("it does not suit {} heads", heads));
  config.refuse_unless("v_head_dim", width);
  return {.hidden = hidden, .heads = heads, .kv_heads = kv_heads, .head_width = width};
}

std::unique_ptr<Model> build(const ModelConfig& config, const Weights& weights) {
  const bool bias = config.flag("attention_bias");
  return build_llama(config, weights, {.qkv_bias = bias, .output_bias = bias, .mlp_bias = config.flag("mlp_bias")});
}

std::unique_ptr<Model> build_mistral(const ModelConfig& config, const Weights& weights) {
  return build_llama(config, weights, {.windows = read_windows(config)});
}

/// GGUF reorders the rows of Q and K for interleaved RoPE, and calls Mistral a Llama.
void adapt_gguf(Checkpoint& checkpoint) {
  const int64_t head_width = read_heads(checkpoint.config).head_width;
  for (auto& [name, tensor] : checkpoint.tensors) {
    if (name.find(".q_proj.") == std::string::npos && name.find(".k_proj.") == std::string::npos) continue;
    tensor.restore = [head_width](const Tensor& stored) { return deinterleave_rows(stored, head_width); };
  }
  if (checkpoint.config.number("sliding_window", 0) != 0) checkpoint.config.set("model_type", "mistral");
}

}  // namespace

std::unique_ptr<Model> build_llama(const ModelConfig& config, const Weights& weights, const LlamaVariant& variant) {
  require_plain_transformer(config);
  const int64_t layers = config.size("num_hidden_layers", most_layers);
  const auto epsilon = static_cast<float>(config.positive("rms_norm_eps"));
  AttentionOptions attention = read_heads(config);
  attention.qkv_bias = variant.qkv_bias;
  attention.output_bias = variant.output_bias;
  if (variant.head_norms) attention.head_norm_epsilon = epsilon;
  const MlpOptions mlp = {.hidden = attention.hidden,
                          .intermediate = config.size("intermediate_size"),
                          .activation = read_activation(config, "hidden_act"),
                          .bias = variant.mlp_bias};
  TokenLayers tokens = TokenLayers::load(weights / "embed_tokens", weights / "lm_head",
                                         {.vocabulary = config.size("vocab_size"),
                                          .hidden = attention.hidden,
                                          .tied = config.flag("tie_word_embeddings")});

  std::vector<std::unique_ptr<Block>> blocks;
  int64_t trained_length = 0;
  for (int64_t layer = 0; layer < layers; ++layer) {
    const int64_t window = variant.windows.empty() ? 0 : variant.windows.at(layer);
    if (layer == 0 || window != attention.window) {
      const RopeOptions rope =
          read_rope(config, attention.head_width, window > 0 ? "sliding_attention" : "full_attention");
      trained_length = std::max(trained_length, read_trained_length(config, rope));
      attention.rope = Rope(weights, rope);
    }
    attention.window = window;
    attention.cache = layer;
    blocks.push_back(std::make_unique<LlamaBlock>(weights / "layers" / layer, attention, mlp, epsilon));
  }
  return std::make_unique<Decoder>(Decoder::Parts{.tokens = std::move(tokens),
                                                  .blocks = std::move(blocks),
                                                  .norm = Norm::rms(weights / "norm", attention.hidden, epsilon),
                                                  .trained_length = trained_length});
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
  return {
      .name = "llama", .defaults = llama_defaults(), .build = build, .gguf = {.name = "llama", .adapt = adapt_gguf}};
}

Architecture mistral() {
  return {.name = "mistral",
          .defaults = llama_defaults({{"intermediate_size", 14336},
                                      {"num_key_value_heads", 8},
                                      {"max_position_embeddings", 131072},
                                      {"sliding_window", 4096}}),
          .build = build_mistral};
}

Architecture ministral() {
  Architecture architecture = mistral();
  architecture.name = "ministral";
  return architecture;
}

}  // namespace treadle::families
