// Gemma 4: Gemma 3 with wider heads in the layers without a window. The small sizes give each layer an embedding of its
// own and let the last layers read earlier keys; 26B has experts beside each MLP.
#include <cmath>
#include <utility>

#include "treadle/core/program.h"
#include "treadle/models/expert_config.h"
#include "treadle/models/families/built_in.h"
#include "treadle/models/families/gemma.h"
#include "treadle/models/families/gemma4_config.h"
#include "treadle/models/layer_config.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/shape/copy.h"

namespace treadle::families {
namespace {

struct Sizes {
  int64_t hidden = 0;
  int64_t layers = 0;
  int64_t layer_input = 0;  // the width of each layer's own embedding; 0 is none
  float epsilon = 0;

  Norm norm(const Weights& weights) const { return Norm::rms(weights, hidden, epsilon); }
};

/// The experts, and the sum of their result with the MLP's.
class Mixture {
 public:
  Mixture(const Weights& weights, const Sizes& sizes, const MixtureOptions& options)
      : router_norm_(weights.load({.name = "router.scale", .shape = {sizes.hidden}, .initial = Initial::ones})),
        expert_scales_(
            weights.load({.name = "router.per_expert_scale", .shape = {options.experts}, .initial = Initial::ones})),
        router_(weights / "router.proj", options),
        experts_(weights / "experts", options),
        input_norm_(sizes.norm(weights / "pre_feedforward_layernorm_2")),
        output_norm_(sizes.norm(weights / "post_feedforward_layernorm_2")),
        mlp_norm_(sizes.norm(weights / "post_feedforward_layernorm_1")),
        epsilon_(sizes.epsilon) {}

  Tensor operator()(const Tensor& x, const Tensor& from_mlp) const {
    Routes routes = router_(rms_norm(x, router_norm_, epsilon_) / std::sqrt(x.size(1)));
    routes.weights = routes.weights * take(expert_scales_, routes.experts);
    const Tensor from_experts = output_norm_(experts_(input_norm_(x), routes));
    return mlp_norm_(from_mlp) + from_experts;
  }

 private:
  Tensor router_norm_;
  Tensor expert_scales_;
  Router router_;
  Experts experts_;
  Norm input_norm_;
  Norm output_norm_;
  Norm mlp_norm_;
  float epsilon_;
};

class Gemma4Block : public Block {
 public:
  Gemma4Block(const Weights& weights, const Sizes& sizes, const Gemma4Layer& layer,
              const std::optional<MixtureOptions>& mixture)
      : attention_norm_(sizes.norm(weights / "input_layernorm")),
        attention_(weights / "self_attn", layer.attention),
        attention_output_norm_(sizes.norm(weights / "post_attention_layernorm")),
        mlp_norm_(sizes.norm(weights / "pre_feedforward_layernorm")),
        mlp_(weights / "mlp", layer.mlp),
        mlp_output_norm_(sizes.norm(weights / "post_feedforward_layernorm")) {
    if (mixture) mixture_.emplace(weights, sizes, *mixture);
  }

  Tensor forward(const Tensor& x, const Batch& batch) const override {
    const Tensor h = x + attention_output_norm_(attention_(attention_norm_(x), batch));
    const Tensor y = mlp_(mlp_norm_(h), batch);
    return h + mlp_output_norm_(mixture_ ? (*mixture_)(h, y) : y);
  }

  CacheSpec cache_spec() const override { return attention_.cache_spec(); }

 private:
  Norm attention_norm_;
  Attention attention_;
  Norm attention_output_norm_;
  Norm mlp_norm_;
  GatedMlp mlp_;
  Norm mlp_output_norm_;
  std::optional<Mixture> mixture_;
};

/// Each layer's own embedding of a token, and the gate through which it joins the stream after that layer's block.
class LayerInputs {
 public:
  LayerInputs(const ModelConfig& config, const Weights& weights, const Sizes& sizes)
      : sizes_(sizes),
        activation_(read_activation(config, "hidden_activation")),
        table_(weights / "embed_tokens_per_layer", config.size("vocab_size_per_layer_input"),
               sizes.layers * sizes.layer_input),
        projection_(weights / "per_layer_model_projection",
                    {.in = sizes.hidden, .out = sizes.layers * sizes.layer_input}),
        norm_(Norm::rms(weights / "per_layer_projection_norm", sizes.layer_input, sizes.epsilon)) {
    for (int64_t layer = 0; layer < sizes.layers; ++layer) {
      const Weights own = weights / "layers" / layer;
      gates_.push_back({.in = Linear(own / "per_layer_input_gate", {.in = sizes.hidden, .out = sizes.layer_input}),
                        .out = Linear(own / "per_layer_projection", {.in = sizes.layer_input, .out = sizes.hidden}),
                        .norm = sizes.norm(own / "post_per_layer_input_norm")});
    }
  }

  /// [layers, tokens, layer_input].
  Tensor embed(const Batch& batch, const Tensor& embedded) const {
    const Scope scope("embed");
    const Shape shape = {embedded.size(0), sizes_.layers, sizes_.layer_input};
    const Tensor projected = norm_((projection_(embedded, batch) / std::sqrt(sizes_.hidden)).reshape(shape));
    const Tensor looked_up = table_(batch.tokens).reshape(shape) * std::sqrt(sizes_.layer_input);
    return contiguous(((projected + looked_up) * std::sqrt(0.5)).transpose(0, 1));
  }

  Tensor join(const Tensor& x, const Tensor& inputs, int layer, const Batch& batch) const {
    const Gate& gate = gates_[layer];
    const Tensor own = inputs.slice(0, layer, layer + 1).reshape({x.size(0), sizes_.layer_input});
    return x + gate.norm(gate.out(activate(gate.in(x, batch), activation_, own), batch));
  }

 private:
  struct Gate {
    Linear in;
    Linear out;
    Norm norm;
  };

  Sizes sizes_;
  Activation activation_;
  Embedding table_;
  Linear projection_;
  Norm norm_;
  std::vector<Gate> gates_;
};

class Gemma4 : public Decoder {
 public:
  Gemma4(Parts parts, const ModelConfig& config, const Weights& weights, const Sizes& sizes)
      : Decoder(std::move(parts)) {
    if (sizes.layer_input > 0) layer_inputs_.emplace(config, weights, sizes);
    for (int64_t layer = 0; layer < sizes.layers; ++layer) {
      scales_.push_back(
          (weights / "layers" / layer).load({.name = "layer_scalar", .shape = {1}, .initial = Initial::ones}));
    }
  }

 protected:
  Tensor side_input(const Tensor& embedded, const Batch& batch) const override {
    return layer_inputs_ ? layer_inputs_->embed(batch, embedded) : Tensor();
  }

  Tensor run_layer(int layer, const Tensor& x, const Tensor& side, const Batch& batch) const override {
    const Tensor y = Decoder::run_layer(layer, x, side, batch);
    return (layer_inputs_ ? layer_inputs_->join(y, side, layer, batch) : y) * scales_[layer];
  }

 private:
  std::optional<LayerInputs> layer_inputs_;
  std::vector<Tensor> scales_;  // of the stream after each layer
};

std::unique_ptr<Model> build(const ModelConfig& config, const Weights& weights) {
  require_plain_transformer(
      config, {"final_logit_softcapping", "num_local_experts", "per_layer_config", "use_bidirectional_attention"});
  config.refuse_unless("use_bidirectional_attention", "vision");  // which leaves text causal
  std::vector<Gemma4Layer> layers = read_gemma4_layers(config);
  constexpr std::string_view input_key = "hidden_size_per_layer_input";
  const Sizes sizes = {.hidden = config.size("hidden_size"),
                       .layers = std::ssize(layers),
                       .layer_input = config.number(input_key, 0) == 0 ? 0 : config.size(input_key, most_head_width),
                       .epsilon = static_cast<float>(config.positive("rms_norm_eps"))};
  std::optional<MixtureOptions> mixture;
  if (config.flag("enable_moe_block")) {
    mixture = read_mixture(config, {.chosen = "top_k_experts", .activation = "hidden_activation"});
  }

  Decoder::Parts parts = {.tokens = TokenLayers::load(weights / "embed_tokens", weights / "lm_head",
                                                      {.vocabulary = config.size("vocab_size"),
                                                       .hidden = sizes.hidden,
                                                       .tied = config.flag("tie_word_embeddings")}),
                          .norm = sizes.norm(weights / "norm"),
                          .trained_length = read_trained_length(config, layers.back().rope),
                          .scales = read_gemma_scales(config)};
  for (int64_t layer = 0; layer < sizes.layers; ++layer) {
    layers[layer].attention.rope = Rope(weights, layers[layer].rope);
    parts.blocks.push_back(std::make_unique<Gemma4Block>(weights / "layers" / layer, sizes, layers[layer], mixture));
  }
  return std::make_unique<Gemma4>(std::move(parts), config, weights, sizes);
}

void publish(const ModelConfig& /*config*/, TensorPlan& plan) { fuse_experts(plan); }

Json::Object defaults(Json::Object changes) {
  const Json::Object full = {{"rope_type", "proportional"}, {"partial_rotary_factor", 0.25}, {"rope_theta", 1000000}};
  changes.insert(changes.end(), {{"vocab_size", 262144},
                                 {"vocab_size_per_layer_input", 262144},
                                 {"num_hidden_layers", 30},
                                 {"global_head_dim", 512},
                                 {"rope_parameters", Json::Object{{"full_attention", full}}}});
  return gemma_defaults(changes);
}

}  // namespace

Architecture gemma4() {
  return {.name = "gemma4_text",
          .defaults = defaults({{"sliding_window", 512}, {"hidden_size_per_layer_input", 256}}),
          .build = build,
          .adapt_safetensors = drop_shared_projections,
          .gguf = gemma4_gguf(),
          .published = {.tensors = publish},
          .model_class = "Gemma4ForCausalLM",
          .to_gguf = gemma4_export,
          .to_folder = gemma4_to_folder};
}

Architecture gemma4_unified() {
  return {.name = "gemma4_unified_text",
          .defaults = defaults({{"sliding_window", 1024}, {"max_position_embeddings", 262144}}),
          .build = build,
          .adapt_safetensors = drop_shared_projections,
          .published = {.tensors = publish},
          .to_gguf = gemma4_export};
}

}  // namespace treadle::families
