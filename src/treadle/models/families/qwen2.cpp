// Qwen2 and Qwen2.5: Llama with biases on the query, the key and the value, and perhaps a window in the upper layers.
#include "treadle/models/families/built_in.h"
#include "treadle/models/families/llama.h"
#include "treadle/models/layer_config.h"
#include "treadle/models/saving/gguf_export.h"

namespace treadle::families {
namespace {

std::unique_ptr<Model> build(const ModelConfig& config, const Weights& weights) {
  return build_llama(config, weights,
                     {.qkv_bias = true, .windows = read_windows(config, config.integer("max_window_layers"))});
}

Json gguf_fields(const ModelConfig& config) {
  refuse_windows(config, read_windows(config, config.integer("max_window_layers")));
  return llama_fields(config);
}

}  // namespace

Architecture qwen2() {
  return {.name = "qwen2",
          .defaults = llama_defaults({{"vocab_size", 151936},
                                      {"intermediate_size", 22016},
                                      {"num_key_value_heads", 32},
                                      {"max_position_embeddings", 32768},
                                      {"use_sliding_window", false},
                                      {"sliding_window", 4096},
                                      {"max_window_layers", 28}}),
          .build = build,
          .gguf = {.name = "qwen2"},
          .model_class = "Qwen2ForCausalLM",
          .to_gguf = [] { return GgufExport{.fields = gguf_fields}; }};
}

}  // namespace treadle::families
