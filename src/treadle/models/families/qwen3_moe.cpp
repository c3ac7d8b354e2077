// Qwen3-MoE: Qwen3 with a mixture of experts in place of the MLP, in most layers or in all.
#include "treadle/models/expert_config.h"
#include "treadle/models/families/built_in.h"
#include "treadle/models/families/llama.h"
#include "treadle/models/layer_config.h"
#include "treadle/models/saving/gguf_export.h"

namespace treadle::families {
namespace {

bool has_experts(const ModelConfig& config, int64_t layer) {
  if (config.has("mlp_only_layers")) {
    for (const Json& dense : config.list("mlp_only_layers")) {
      if (!dense.is_number()) config.reject("mlp_only_layers", "it must list layers' numbers");
      if (dense.number() == static_cast<double>(layer)) return false;
    }
  }
  return (layer + 1) % config.size("decoder_sparse_step") == 0;
}

std::unique_ptr<Model> build(const ModelConfig& config, const Weights& weights) {
  config.refuse_unless("shared_expert_intermediate_size", 0);
  MixtureOptions mixture = read_mixture(config);
  mixture.routing.normalize = config.flag("norm_topk_prob");
  const auto mlp = [&](const Weights& layer, int64_t index) {
    return has_experts(config, index) ? FeedForward(MixtureOfExperts(layer / "mlp", mixture)) : nullptr;
  };
  const bool bias = config.flag("attention_bias");
  return build_llama(config, weights,
                     {.qkv_bias = bias,
                      .output_bias = bias,
                      .head_norms = true,
                      .windows = read_windows(config),
                      .implemented = {"num_local_experts"},
                      .mlp = mlp});
}

/// GGUF has no key for it, and every published model normalizes.
void adapt_gguf(Checkpoint& checkpoint) { checkpoint.config.set("norm_topk_prob", true); }

Json gguf_fields(const ModelConfig& config) {
  require_in_gguf(config, "norm_topk_prob", config.flag("norm_topk_prob"));
  require_in_gguf(config, "attention_bias", !config.flag("attention_bias"));
  require_in_gguf(config, "decoder_sparse_step", config.size("decoder_sparse_step") == 1);
  require_in_gguf(config, "mlp_only_layers", !config.has("mlp_only_layers") || config.list("mlp_only_layers").empty());
  refuse_windows(config, read_windows(config));
  Json fields = llama_fields(config);
  const MixtureOptions mixture = read_mixture(config);
  fields.set("num_local_experts", mixture.experts);
  fields.set("num_experts_per_tok", mixture.routing.chosen);
  fields.set("moe_intermediate_size", mixture.intermediate);
  return fields;
}

}  // namespace

Architecture qwen3_moe() {
  return {.name = "qwen3_moe",
          .defaults = llama_defaults({{"vocab_size", 151936},
                                      {"hidden_size", 2048},
                                      {"intermediate_size", 6144},
                                      {"num_hidden_layers", 24},
                                      {"num_key_value_heads", 4},
                                      {"max_position_embeddings", 32768},
                                      {"use_sliding_window", false},
                                      {"sliding_window", 4096},
                                      {"decoder_sparse_step", 1},
                                      {"moe_intermediate_size", 768},
                                      {"num_experts", 128},
                                      {"num_experts_per_tok", 8}}),
          .build = build,
          .gguf = {.name = "qwen3moe", .adapt = adapt_gguf},
          .model_class = "Qwen3MoeForCausalLM",
          .to_gguf = [] { return GgufExport{.fields = gguf_fields}; }};
}

}  // namespace treadle::families
