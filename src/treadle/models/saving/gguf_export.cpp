#include "treadle/models/saving/gguf_export.h"

#include <algorithm>

#include "treadle/base/format.h"

namespace treadle {
namespace {

void state_yarn(const ModelConfig& config, const YarnScaling& yarn, Json& fields) {
  const YarnScaling usual;
  const double magnitude = yarn_magnitude(yarn.factor);
  require_in_gguf(config, rope_key(config), yarn.truncate && yarn.magnitude.value_or(magnitude) == magnitude);
  if (yarn.low_turns != usual.low_turns || yarn.high_turns != usual.high_turns) {
    fields.set("rope_parameters.beta_slow", yarn.low_turns);
    fields.set("rope_parameters.beta_fast", yarn.high_turns);
  }
  fields.set("rope_parameters.rope_type", "yarn");
  fields.set("rope_parameters.factor", yarn.factor);
  fields.set("rope_parameters.original_max_position_embeddings", yarn.original_length);
}

/// What each pair's frequency is divided by.
Json pair_factors(const RopeOptions& rope) {
  const std::vector<float> plain = rope_frequencies({.width = rope.width, .theta = rope.theta});
  const std::vector<float> scaled = rope_frequencies(rope);
  Json::Array factors;
  for (size_t pair = 0; pair < plain.size(); ++pair) factors.emplace_back(double{plain[pair]} / scaled[pair]);
  return factors;
}

void state_rope(const ModelConfig& config, const RopeOptions& rope, bool takes_factors, Json& fields) {
  fields.set("rotary_dim", rope.width);
  fields.set("rope_parameters.rope_theta", rope.theta);
  if (const auto* linear = std::get_if<LinearScaling>(&rope.scaling)) {
    if (linear->factor == 1) return;
    fields.set("rope_parameters.rope_type", "linear");
    fields.set("rope_parameters.factor", linear->factor);
  } else if (const auto* yarn = std::get_if<YarnScaling>(&rope.scaling)) {
    state_yarn(config, *yarn, fields);
  } else {
    require_in_gguf(config, rope_key(config), takes_factors && std::holds_alternative<Llama3Scaling>(rope.scaling));
    fields.set("rope_parameters.pair_factors", pair_factors(rope));
  }
}

}  // namespace

void require_in_gguf(const ModelConfig& config, std::string_view key, bool holds) {
  if (holds) return;
  fail(ErrorKind::unsupported, "{}: {} is {:.120}, which GGUF cannot state for {}. Write a folder instead.",
       config.source(), key, config.has(key) ? config.fields().at(key).dump() : "not set", config.text("model_type"));
}

std::string_view rope_key(const ModelConfig& config) {
  return config.has("rope_scaling") ? "rope_scaling" : "rope_parameters";
}

Json llama_fields(const ModelConfig& config, const LlamaFields& options) {
  require_in_gguf(config, options.activation_key,
                  read_activation(config, options.activation_key) == options.activation);
  const AttentionOptions heads = read_heads(config);
  Json fields = Json::Object{{"num_attention_heads", heads.heads},
                             {"num_key_value_heads", heads.kv_heads},
                             {"head_dim", heads.head_width},
                             {"v_head_dim", heads.head_width},
                             {std::string(options.epsilon_key), config.positive(options.epsilon_key)}};
  for (const char* key :
       {"vocab_size", "max_position_embeddings", "hidden_size", "intermediate_size", "num_hidden_layers"}) {
    fields.set(key, config.size(key, most_positions));
  }
  state_rope(config, options.rope ? *options.rope : read_rope(config, heads.head_width), options.pair_factors, fields);
  return fields;
}

void state_window(const ModelConfig& config, const std::vector<int64_t>& windows, Json& fields) {
  require_in_gguf(config, "layer_types", std::ranges::count(windows, windows[0]) == std::ssize(windows));
  if (windows[0] != 0) fields.set("sliding_window", windows[0]);
}

void refuse_windows(const ModelConfig& config, const std::vector<int64_t>& windows) {
  require_in_gguf(config, "sliding_window", std::ranges::max(windows) == 0);
}

void interleave_rotary_rows(const ModelConfig& config, SourceTensors& tensors) {
  const int64_t width = read_heads(config).head_width;
  for (SourceTensor& tensor : tensors) {
    if (tensor.name.find(".q_proj.") == std::string::npos && tensor.name.find(".k_proj.") == std::string::npos)
      continue;
    std::vector<int64_t> order;
    for (int64_t row = 0; row < tensor.shape[0]; ++row) {
      const int64_t place = row % width;
      order.push_back(row - place + place / 2 + place % 2 * (width / 2));
    }
    tensor.reorder_rows(std::move(order));
  }
}

}  // namespace treadle
