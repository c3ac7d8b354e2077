// SmolLM3: Llama in which every fourth layer has no RoPE.
#include "treadle/base/format.h"
#include "treadle/models/families/built_in.h"
#include "treadle/models/families/llama.h"
#include "treadle/models/layer_config.h"
#include "treadle/models/saving/gguf_export.h"

namespace treadle::families {
namespace {

/// Whether each layer has RoPE, which is what `no_rope_layers` lists in spite of its name.
std::vector<bool> read_turning_layers(const ModelConfig& config) {
  const int64_t layers = config.size("num_hidden_layers", most_layers);
  std::vector<bool> turns;
  if (!config.has("no_rope_layers")) {
    const int64_t interval = config.size("no_rope_layer_interval");
    for (int64_t layer = 1; layer <= layers; ++layer) turns.push_back(layer % interval != 0);
    return turns;
  }
  for (const Json& flag : config.list("no_rope_layers")) {
    if (flag != 0 && flag != 1 && !flag.is_bool()) config.reject("no_rope_layers", "each must be 0 or 1");
    turns.push_back(flag == 1 || flag == true);
  }
  if (std::ssize(turns) < layers) config.reject("no_rope_layers", formatted("the model has {} layers", layers));
  return turns;
}

std::unique_ptr<Model> build(const ModelConfig& config, const Weights& weights) {
  const std::vector<bool> turns = read_turning_layers(config);
  std::vector<int64_t> windows = read_windows(config);
  for (size_t layer = 0; layer < windows.size(); ++layer) {
    if (turns[layer] && !config.has("layer_types")) windows[layer] = 0;
  }
  const bool bias = config.flag("attention_bias");
  return build_llama(config, weights,
                     {.qkv_bias = bias,
                      .output_bias = bias,
                      .mlp_bias = config.flag("mlp_bias"),
                      .windows = windows,
                      .adjust_attention = [&](AttentionOptions& attention, int64_t layer) {
                        if (!turns[layer]) attention.rope.reset();
                      }});
}

Json gguf_fields(const ModelConfig& config) {
  const std::vector<bool> turns = read_turning_layers(config);
  for (int64_t layer = 0; layer < config.size("num_hidden_layers"); ++layer) {
    require_in_gguf(config, config.has("no_rope_layers") ? "no_rope_layers" : "no_rope_layer_interval",
                    turns[layer] == ((layer + 1) % 4 != 0));
  }
  refuse_windows(config, read_windows(config));
  for (const char* key : {"attention_bias", "mlp_bias"}) require_in_gguf(config, key, !config.flag(key));
  return llama_fields(config);
}

}  // namespace

Architecture smollm3() {
  return {.name = "smollm3",
          .defaults = llama_defaults({{"vocab_size", 128256},
                                      {"hidden_size", 2048},
                                      {"num_hidden_layers", 36},
                                      {"num_attention_heads", 16},
                                      {"num_key_value_heads", 4},
                                      {"max_position_embeddings", 32768},
                                      {"rope_theta", 2000000},
                                      {"use_sliding_window", false},
                                      {"no_rope_layer_interval", 4},
                                      {"tie_word_embeddings", true}}),
          .build = build,
          .gguf = {.name = "smollm3", .adapt = restore_rotary_rows},
          .model_class = "SmolLM3ForCausalLM",
          .to_gguf = [] { return GgufExport{.fields = gguf_fields, .tensors = interleave_rotary_rows}; }};
}

}  // namespace treadle::families
