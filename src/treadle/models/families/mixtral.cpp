// Mixtral: Mistral with a mixture of experts in place of each MLP. GGUF calls it a Llama.
#include "treadle/models/expert_config.h"
#include "treadle/models/families/built_in.h"
#include "treadle/models/families/llama.h"
#include "treadle/models/layer_config.h"
#include "treadle/models/saving/gguf_export.h"

namespace treadle::families {
namespace {

std::unique_ptr<Model> build(const ModelConfig& config, const Weights& weights) {
  const MixtureOptions mixture = read_mixture(config, {.intermediate = "intermediate_size"});
  const auto mlp = [&](const Weights& layer, int64_t /*index*/) -> FeedForward {
    const Weights published = layer / "block_sparse_moe";
    return MixtureOfExperts(published.has("gate.weight") ? published : layer / "mlp", mixture);
  };
  return build_llama(config, weights,
                     {.windows = read_windows(config), .implemented = {"num_local_experts"}, .mlp = mlp});
}

void publish(const ModelConfig& /*config*/, TensorPlan& plan) {
  rename_tensors(plan, ".mlp.", ".block_sparse_moe.");
  separate_experts(plan, {"w1", "w3", "w2"});
}

Json gguf_fields(const ModelConfig& config) {
  Json fields = mistral().to_gguf().fields(config);
  const MixtureOptions mixture = read_mixture(config, {.intermediate = "intermediate_size"});
  fields.set("num_local_experts", mixture.experts);
  fields.set("num_experts_per_tok", mixture.routing.chosen);
  return fields;
}

void arrange_for_gguf(const ModelConfig& config, SourceTensors& tensors) {
  rename_tensors(tensors, ".block_sparse_moe.", ".mlp.");
  interleave_rotary_rows(config, tensors);
}

}  // namespace

Architecture mixtral() {
  return {.name = "mixtral",
          .defaults = llama_defaults({{"intermediate_size", 14336},
                                      {"num_key_value_heads", 8},
                                      {"max_position_embeddings", 131072},
                                      {"rms_norm_eps", 1e-5},
                                      {"rope_theta", 1000000},
                                      {"num_experts", 8},
                                      {"num_experts_per_tok", 2}}),
          .build = build,
          .published = {.tensors = publish},
          .model_class = "MixtralForCausalLM",
          .to_gguf = [] { return GgufExport{.fields = gguf_fields, .tensors = arrange_for_gguf}; }};
}

}  // namespace treadle::families
