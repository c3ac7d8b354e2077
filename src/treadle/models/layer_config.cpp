#include "treadle/models/layer_config.h"

#include "treadle/base/format.h"

namespace treadle {

Activation read_activation(const ModelConfig& config, std::string_view key) {
  const std::string& name = config.text(key);
  if (name == "silu" || name == "swish") return Activation::silu;
  if (name == "gelu") return Activation::gelu;
  if (name == "gelu_new" || name == "gelu_fast" || name == "gelu_pytorch_tanh") return Activation::gelu_tanh;
  if (name == "relu") return Activation::relu;
  config.refuse(key, "It has silu, gelu, gelu_new and relu.");
}

std::vector<int64_t> read_windows(const ModelConfig& config, int64_t first_layer) {
  const int64_t layers = config.size("num_hidden_layers", most_layers);
  const bool used = config.flag("use_sliding_window", true) && config.has("sliding_window");
  const int64_t window = used ? config.size("sliding_window", most_positions) : 0;
  std::vector<int64_t> windows;
  if (!config.has("layer_types")) {
    for (int64_t layer = 0; layer < layers; ++layer) windows.push_back(layer >= first_layer ? window : 0);
    return windows;
  }
  for (const Json& type : config.list("layer_types")) {
    if (type != "full_attention" && type != "sliding_attention") {
      fail(ErrorKind::unsupported,
           "{}: layer_types holds {:.60}, which Treadle does not implement. It has full_attention and "
           "sliding_attention.",
           config.source(), type.dump());
    }
    windows.push_back(type == "sliding_attention" ? window : 0);
  }
  if (std::ssize(windows) != layers) config.reject("layer_types", formatted("the model has {} layers", layers));
  return windows;
}

void require_plain_transformer(const ModelConfig& config) {
  for (const char* key : {"attn_logit_softcapping", "final_logit_softcapping", "clip_qkv", "alibi_bias_max",
                          "attention_multiplier", "num_local_experts"}) {
    config.refuse_unless(key, 0);
  }
  for (const char* key : {"logit_scale", "logits_scaling", "embedding_multiplier", "residual_multiplier"}) {
    config.refuse_unless(key, 1);
  }
  for (const char* key : {"alibi", "add_cross_attention", "use_bidirectional_attention"})
    config.refuse_unless(key, false);
  config.refuse_unless("is_causal", true);
  config.refuse_unless("per_layer_config", Json::Object{});
}

}  // namespace treadle
