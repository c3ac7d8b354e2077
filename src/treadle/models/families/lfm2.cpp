// LFM2 and LFM2.5: gated short convolutions with a few layers of attention, before a gated MLP or, past the first
// layers of the larger models, experts.
#include "treadle/base/format.h"
#include "treadle/models/checkpoint_edits.h"
#include "treadle/models/decoder_builder.h"
#include "treadle/models/expert_config.h"
#include "treadle/models/families/built_in.h"
#include "treadle/models/families/llama.h"
#include "treadle/models/layer_config.h"
#include "treadle/models/recurrent_config.h"
#include "treadle/models/saving/folder_config.h"
#include "treadle/models/saving/gguf_export.h"

namespace treadle::families {
namespace {

std::vector<bool> read_layers(const ModelConfig& config) {
  if (config.has("layer_types")) return read_recurrent_layers(config, {"conv"});
  constexpr std::string_view key = "full_attn_idxs";
  std::vector<bool> recurrent(config.size("num_hidden_layers", most_layers), config.has(key));
  if (!config.has(key)) return recurrent;
  for (const Json& layer : config.list(key)) {
    if (!layer.is_integer() || layer.integer() < 0 || layer.integer() >= std::ssize(recurrent)) {
      config.reject(key, formatted("the model has {} layers", recurrent.size()));
    }
    recurrent[layer.integer()] = false;
  }
  return recurrent;
}

/// The first models state a plain MLP's width, of which the gated one takes two thirds, scaled and rounded up.
int64_t read_intermediate(const ModelConfig& config) {
  const int64_t stated = config.size(config.has("block_ff_dim") ? "block_ff_dim" : "intermediate_size");
  if (!config.flag("block_auto_adjust_ff_dim")) return stated;
  constexpr std::string_view key = "block_ffn_dim_multiplier";
  const int64_t gated = 2 * stated / 3;
  if (!config.has(key)) return gated;
  const double scaled = config.positive(key) * static_cast<double>(gated);
  if (scaled < 1 || scaled > most_width) config.reject(key, "it must leave the MLP a width that a model can have");
  const int64_t multiple = config.size("block_multiple_of");
  return (static_cast<int64_t>(scaled) + multiple - 1) / multiple * multiple;
}

FeedForward make_mlp(const ModelConfig& config, const Weights& weights, int64_t layer) {
  if (config.text("model_type") == "lfm2" || layer < config.integer("num_dense_layers")) {
    return GatedMlp(weights / "w1", weights / "w3", weights / "w2",
                    {.hidden = config.size("hidden_size"), .intermediate = read_intermediate(config)});
  }
  MixtureOptions mixture = read_mixture(config);
  mixture.routing.scoring = Scoring::sigmoid;
  mixture.routing.normalize = config.flag("norm_topk_prob", true);
  mixture.routing.epsilon = 1e-6f;
  mixture.routing.scale = static_cast<float>(config.positive("routed_scaling_factor", 1));
  if (config.flag("use_expert_bias", true)) mixture.choice_bias = "expert_bias";
  return MixtureOfExperts(weights, mixture);
}

std::unique_ptr<Model> build(const ModelConfig& config, const Weights& weights) {
  require_plain_transformer(config);
  config.refuse_unless("block_use_swiglu", true);
  config.refuse_unless("hidden_act", "silu");
  config.refuse_unless("sliding_window", 0);
  const std::vector<bool> recurrent = read_layers(config);
  const auto epsilon = static_cast<float>(config.positive("norm_eps"));
  AttentionOptions attention = read_heads(config);
  const RopeOptions rope = read_rope(config, attention.head_width);
  attention.rope = Rope(weights, rope);
  attention.head_norm_epsilon = epsilon;
  attention.names = {.output = "out_proj", .query_norm = "q_layernorm", .key_norm = "k_layernorm"};
  ShortConvolutionOptions convolution = {
      .hidden = attention.hidden, .taps = read_taps(config, "conv_L_cache"), .bias = config.flag("conv_bias")};

  const auto block = [&](const Weights& own, int64_t layer) -> ResidualBlock::Parts {
    attention.cache = convolution.state = layer;
    return {.mixer_norm = Norm::rms(own / "operator_norm", attention.hidden, epsilon),
            .mixer = recurrent[layer] ? Mixer(ShortConvolution(own / "conv", convolution))
                                      : Mixer(Attention(own / "self_attn", attention)),
            .mlp_norm = Norm::rms(own / "ffn_norm", attention.hidden, epsilon),
            .mlp = make_mlp(config, own / "feed_forward", layer)};
  };
  return build_decoder(config, weights,
                       {.block = block,
                        .trained_length = read_trained_length(config, rope),
                        .epsilon = epsilon,
                        .norm = "embedding_norm"});
}

void adapt_safetensors(Checkpoint& checkpoint) {
  ModelConfig& config = checkpoint.config;
  if (config.has("tie_embedding")) config.set("tie_word_embeddings", config.flag("tie_embedding"));
}

void publish(const ModelConfig& /*config*/, TensorPlan& plan) { separate_experts(plan, {"w1", "w3", "w2"}); }

void adapt_gguf(Checkpoint& checkpoint) {
  restore_recurrent_layers(checkpoint, "conv");
  rename_tensors(checkpoint, ".mlp.", ".feed_forward.");
  ModelConfig& config = checkpoint.config;
  config.set("block_auto_adjust_ff_dim", false);
  config.set("conv_bias", has_tensor_ending(checkpoint, ".conv.conv.bias"));
  config.set("use_expert_bias", has_tensor_ending(checkpoint, ".expert_bias"));
}

GgufForm gguf_form(const std::string& name) {
  return {.name = name,
          .keys = {{"attention.layer_norm_rms_epsilon", "norm_eps"},
                   {"shortconv.l_cache", "conv_L_cache"},
                   {"expert_count", "num_experts"},
                   {"expert_weights_scale", "routed_scaling_factor"},
                   {"leading_dense_block_count", "num_dense_layers"}},
          .tensors = {{"token_embd_norm", "embedding_norm"},
                      {"blk.*.attn_norm", "layers.*.operator_norm"},
                      {"blk.*.attn_output", "layers.*.self_attn.out_proj"},
                      {"blk.*.attn_q_norm", "layers.*.self_attn.q_layernorm"},
                      {"blk.*.attn_k_norm", "layers.*.self_attn.k_layernorm"},
                      {"blk.*.shortconv", "layers.*.conv"},
                      {"blk.*.ffn_norm", "layers.*.ffn_norm"},
                      {"blk.*.ffn_gate", "layers.*.feed_forward.w1"},
                      {"blk.*.ffn_up", "layers.*.feed_forward.w3"},
                      {"blk.*.ffn_down", "layers.*.feed_forward.w2"},
                      {"blk.*.exp_probs_b.bias", "layers.*.feed_forward.expert_bias"}},
          .adapt = adapt_gguf};
}

Json gguf_fields(const ModelConfig& config) {
  require_in_gguf(config, "conv_bias", !config.flag("conv_bias"));
  Json fields = llama_fields(config, {.epsilon_key = "norm_eps"});
  fields.set("intermediate_size", read_intermediate(config));
  fields.set("conv_L_cache", config.size("conv_L_cache"));
  state_recurrent_layers(read_layers(config), fields);
  if (config.text("model_type") == "lfm2") return fields;
  for (const char* key : {"norm_topk_prob", "use_expert_bias"}) require_in_gguf(config, key, config.flag(key, true));
  const MixtureOptions mixture = read_mixture(config);
  fields.set("num_experts", mixture.experts);
  fields.set("num_experts_per_tok", mixture.routing.chosen);
  fields.set("moe_intermediate_size", mixture.intermediate);
  fields.set("num_dense_layers", config.integer("num_dense_layers"));
  require_in_gguf(config, "routed_scaling_factor", config.positive("routed_scaling_factor", 1) == 1);
  fields.set(".expert_gating_func", 2);  // the sigmoid
  return fields;
}

void arrange_for_gguf(const ModelConfig& /*config*/, SourceTensors& tensors) {
  rename_tensors(tensors, ".feed_forward.gate.", ".mlp.gate.");
  rename_tensors(tensors, ".feed_forward.experts.", ".mlp.experts.");
  arrange_recurrent_layers(tensors);
}

void to_folder(const ModelConfig& config, Json& fields) {
  state_attention(config, fields);
  if (config.text("model_type") == "lfm2_moe") state_if_absent(config, fields, "routed_scaling_factor", 1.0);
}

Architecture relative(const std::string& name, const std::string& gguf_name, const std::string& model_class,
                      Json::Object defaults) {
  defaults.insert(defaults.end(), {{"vocab_size", 65536},
                                   {"num_key_value_heads", 8},
                                   {"max_position_embeddings", 128000},
                                   {"norm_eps", 1e-5},
                                   {"rope_theta", 1e6},
                                   {"conv_L_cache", 3},
                                   {"tie_word_embeddings", true}});
  return {.name = name,
          .defaults = llama_defaults(defaults),
          .build = build,
          .adapt_safetensors = adapt_safetensors,
          .gguf = gguf_form(gguf_name),
          .published = {.tensors = publish},
          .model_class = model_class,
          .to_gguf = [] { return GgufExport{.fields = gguf_fields, .tensors = arrange_for_gguf}; },
          .to_folder = to_folder};
}

}  // namespace

Architecture lfm2() {
  return relative("lfm2", "lfm2", "Lfm2ForCausalLM",
                  {{"hidden_size", 2560},
                   {"intermediate_size", 12288},
                   {"block_auto_adjust_ff_dim", true},
                   {"block_ffn_dim_multiplier", 1},
                   {"block_multiple_of", 256}});
}

Architecture lfm2_moe() {
  return relative("lfm2_moe", "lfm2moe", "Lfm2MoeForCausalLM",
                  {{"hidden_size", 2048},
                   {"intermediate_size", 7168},
                   {"moe_intermediate_size", 1792},
                   {"num_dense_layers", 2},
                   {"num_experts", 32},
                   {"num_experts_per_tok", 4}});
}

}  // namespace treadle::families
