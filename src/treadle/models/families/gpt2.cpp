// GPT-2: learned positions, and pre-norm blocks with layer norms, biases and a plain MLP.
#include <cmath>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/models/families/built_in.h"
#include "treadle/models/layer_config.h"
#include "treadle/models/saving/gguf_export.h"
#include "treadle/nn/attention.h"
#include "treadle/nn/decoder.h"
#include "treadle/nn/mlp.h"
#include "treadle/ops/elementwise/binary.h"

namespace treadle::families {
namespace {

class Gpt2Block : public Block {
 public:
  Gpt2Block(const Weights& weights, const AttentionOptions& attention, const MlpOptions& mlp, float epsilon)
      : attention_norm_(Norm::layer(weights / "ln_1", attention.hidden, epsilon)),
        attention_(weights / "attn.c_attn", weights / "attn.c_proj", attention),
        mlp_norm_(Norm::layer(weights / "ln_2", mlp.hidden, epsilon)),
        mlp_(weights / "mlp.c_fc", weights / "mlp.c_proj", mlp) {}

  Tensor forward(const Tensor& x, const Batch& batch) const override {
    const Tensor h = x + attention_(attention_norm_(x), batch);
    return h + mlp_(mlp_norm_(h), batch);
  }

  CacheSpec cache_spec() const override { return attention_.cache_spec(); }

 private:
  Norm attention_norm_;
  Attention attention_;
  Norm mlp_norm_;
  Mlp mlp_;
};

float score_scale(const ModelConfig& config, int64_t head_width, int64_t layer) {
  const float scale = config.flag("scale_attn_weights", true) ? 1 / std::sqrt(static_cast<float>(head_width)) : 1;
  return config.flag("scale_attn_by_inverse_layer_idx") ? scale / static_cast<float>(layer + 1) : scale;
}

std::unique_ptr<Model> build(const ModelConfig& config, const Weights& weights) {
  require_plain_transformer(config);
  const int64_t layers = config.size("n_layer", most_layers);
  const int64_t hidden = config.size("n_embd");
  const int64_t heads = config.size("n_head", most_heads);
  const int64_t positions = config.size("n_positions", most_positions);
  const auto epsilon = static_cast<float>(config.positive("layer_norm_epsilon"));
  if (hidden % heads != 0) config.reject("n_head", formatted("it must divide the hidden size, {}", hidden));
  AttentionOptions attention = {.hidden = hidden,
                                .heads = heads,
                                .kv_heads = heads,
                                .head_width = hidden / heads,
                                .qkv_bias = true,
                                .output_bias = true};
  const MlpOptions mlp = {.hidden = hidden,
                          .intermediate = config.has("n_inner") ? config.size("n_inner") : 4 * hidden,
                          .activation = read_activation(config, "activation_function"),
                          .bias = true};
  TokenLayers tokens = TokenLayers::load(
      weights / "wte", weights / "lm_head",
      {.vocabulary = config.size("vocab_size"), .hidden = hidden, .tied = config.flag("tie_word_embeddings")});

  std::vector<std::unique_ptr<Block>> blocks;
  for (int64_t layer = 0; layer < layers; ++layer) {
    attention.scale = score_scale(config, attention.head_width, layer);
    attention.cache = layer;
    blocks.push_back(std::make_unique<Gpt2Block>(weights / "h" / layer, attention, mlp, epsilon));
  }
  return std::make_unique<Decoder>(Decoder::Parts{.tokens = std::move(tokens),
                                                  .positions = Embedding(weights / "wpe", positions, hidden),
                                                  .blocks = std::move(blocks),
                                                  .norm = Norm::layer(weights / "ln_f", hidden, epsilon),
                                                  .trained_length = positions});
}

/// The blocks' matrices are Conv1D layers, stored as [in, out]. Old checkpoints also store the causal mask.
void adapt_safetensors(Checkpoint& checkpoint) {
  std::erase_if(checkpoint.tensors, [](const auto& tensor) {
    return tensor.first.ends_with(".attn.bias") || tensor.first.ends_with(".attn.masked_bias");
  });
  for (auto& [name, tensor] : checkpoint.tensors)
    tensor.transposed = name.starts_with("h.") && tensor.entry.shape.size() == 2 && !tensor.packed;
}

void publish(const ModelConfig& /*config*/, TensorPlan& plan) {
  for (auto& [name, tensor] : plan) {
    if (!name.starts_with("h.") || tensor.shape.size() != 2) continue;
    const int64_t out = tensor.shape[0];
    const int64_t in = tensor.shape[1];
    tensor = assemble({in, out}, {{tensor, {1, out, in}, {0, 1, out}}});
  }
}

Json gguf_fields(const ModelConfig& config) {
  require_in_gguf(config, "activation_function",
                  read_activation(config, "activation_function") == Activation::gelu_tanh);
  require_in_gguf(config, "scale_attn_weights", config.flag("scale_attn_weights", true));
  require_in_gguf(config, "scale_attn_by_inverse_layer_idx", !config.flag("scale_attn_by_inverse_layer_idx"));
  Json fields = Json::Object{{"n_inner", config.has("n_inner") ? config.size("n_inner") : 4 * config.size("n_embd")},
                             {"layer_norm_epsilon", config.positive("layer_norm_epsilon")}};
  for (const char* key : {"n_positions", "n_embd", "n_layer", "n_head"})
    fields.set(key, config.size(key, most_positions));
  return fields;
}

}  // namespace

Architecture gpt2() {
  const GgufForm gguf = {
      .name = "gpt2",
      .keys = {{"context_length", "n_positions"},
               {"embedding_length", "n_embd"},
               {"feed_forward_length", "n_inner"},
               {"block_count", "n_layer"},
               {"attention.head_count", "n_head"}},
      .tensors = {{"token_embd", "wte"},
                  {"position_embd", "wpe"},
                  {"output_norm", "ln_f"},
                  {"blk.*.attn_norm", "h.*.ln_1"},
                  {"blk.*.attn_qkv", "h.*.attn.c_attn"},
                  {"blk.*.attn_output", "h.*.attn.c_proj"},
                  {"blk.*.ffn_norm", "h.*.ln_2"},
                  {"blk.*.ffn_up", "h.*.mlp.c_fc"},
                  {"blk.*.ffn_down", "h.*.mlp.c_proj"}},
  };
  return {.name = "gpt2",
          .defaults = {{"vocab_size", 50257},
                       {"n_positions", 1024},
                       {"n_embd", 768},
                       {"n_layer", 12},
                       {"n_head", 12},
                       {"activation_function", "gelu_new"},
                       {"layer_norm_epsilon", 1e-5},
                       {"tie_word_embeddings", true}},
          .build = build,
          .adapt_safetensors = adapt_safetensors,
          .gguf = gguf,
          .learned_positions = true,
          .published = {.prefix = "transformer.", .tensors = publish, .transposed = true},
          .model_class = "GPT2LMHeadModel",
          .to_gguf = [] { return GgufExport{.fields = gguf_fields}; },
          .to_folder = [](const ModelConfig&, Json&) {}};  // its fields are transformers' as they stand
}

}  // namespace treadle::families
