#include "treadle/models/layer_config.h"

#include <algorithm>

#include "treadle/base/format.h"

namespace treadle {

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

Activation read_activation(const ModelConfig& config, std::string_view key) {
  const std::string& name = config.text(key);
  if (name == "silu" || name == "swish") return Activation::silu;
  if (name == "gelu") return Activation::gelu;
  if (name == "gelu_new" || name == "gelu_fast" || name == "gelu_pytorch_tanh") return Activation::gelu_tanh;
  if (name == "relu") return Activation::relu;
  config.refuse(key, "It has silu, gelu, gelu_new and relu.");
}

MlpOptions read_mlp(const ModelConfig& config, std::string_view activation_key, bool bias) {
  return {.hidden = config.size("hidden_size"),
          .intermediate = config.size("intermediate_size"),
          .activation = read_activation(config, activation_key),
          .bias = bias};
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

void require_plain_transformer(const ModelConfig& config, const std::vector<std::string_view>& implemented) {
  const auto require = [&](std::initializer_list<std::string_view> keys, const Json& neutral) {
    for (const std::string_view key : keys) {
      if (std::ranges::find(implemented, key) == implemented.end()) config.refuse_unless(key, neutral);
    }
  };
  require({"attn_logit_softcapping", "final_logit_softcapping", "clip_qkv", "alibi_bias_max", "attention_multiplier",
           "num_local_experts", "index_topk"},
          0);
  require({"logit_scale", "logits_scaling", "embedding_multiplier", "residual_multiplier"}, 1);
  require({"alibi", "add_cross_attention", "use_bidirectional_attention"}, false);
  require({"is_causal"}, true);
  require({"per_layer_config"}, Json::Object{});
}

}  // namespace treadle
