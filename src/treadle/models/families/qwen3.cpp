// Qwen3: Qwen2 with an RMS norm on each head of the query and the key, in place of the biases.
#include "treadle/models/families/built_in.h"
#include "treadle/models/families/llama.h"
#include "treadle/models/layer_config.h"
#include "treadle/models/saving/gguf_export.h"

namespace treadle::families {
namespace {

std::unique_ptr<Model> build(const ModelConfig& config, const Weights& weights) {
  const bool bias = config.flag("attention_bias");
  return build_llama(config, weights,
                     {.qkv_bias = bias,
                      .output_bias = bias,
                      .head_norms = true,
                      .windows = read_windows(config, config.integer("max_window_layers"))});
}

Json gguf_fields(const ModelConfig& config) {
  require_in_gguf(config, "attention_bias", !config.flag("attention_bias"));
  return qwen2().to_gguf().fields(config);
}

}  // namespace

Architecture qwen3() {
  Json::Object defaults = qwen2().defaults;
  defaults.emplace_back("head_dim", 128);
  return {.name = "qwen3",
          .defaults = defaults,
          .build = build,
          .gguf = {.name = "qwen3"},
          .model_class = "Qwen3ForCausalLM",
          .to_gguf = [] { return GgufExport{.fields = gguf_fields}; }};
}

}  // namespace treadle::families
