#include "treadle/models/saving/folder_config.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/models/architecture.h"
#include "treadle/models/layer_config.h"

namespace treadle {
namespace {

/// GGUF keeps only the factors that this scaling gives, and every published model differs only in the greatest.
Json llama3_scaling(const ModelConfig& config, const RopeOptions& rope) {
  const Llama3Scaling guess = {.factor = std::round(std::ranges::max(std::get<PairScaling>(rope.scaling).factors)),
                               .original_length = 8192};
  const auto is_near = [](float a, float b) { return std::abs(a - b) <= 1e-5f * b; };
  if (!std::ranges::equal(rope_frequencies({rope.width, rope.theta, guess}), rope_frequencies(rope), is_near)) {
    fail(ErrorKind::unsupported, "{}: rope_freqs.weight is not Llama 3.1's scaling, so config.json cannot state it.",
         config.source());
  }
  return Json::Object{{"rope_type", "llama3"},
                      {"factor", guess.factor},
                      {"original_max_position_embeddings", guess.original_length},
                      {"low_freq_factor", guess.low_turns},
                      {"high_freq_factor", guess.high_turns}};
}

const std::string& model_class_of(const ModelConfig& config) {
  const Architecture& architecture = find_architecture(config);
  if (architecture.model_class.empty()) {
    fail(ErrorKind::unsupported, "{}: Treadle cannot write {} from GGUF to a folder.", config.source(),
         architecture.name);
  }
  return architecture.model_class;
}

}  // namespace

Json shortest(double value) {
  const std::string text = formatted("{}", static_cast<float>(value));
  std::from_chars(text.data(), text.data() + text.size(), value);  // std::stod would follow the program's locale
  return value;
}

Json folder_config(const ModelConfig& config) {
  Json fields = Json::Object{{"architectures", nullptr}};
  const Architecture& family = find_architecture(config);
  const ModelConfig defaults(family.defaults, config.source());
  for (const auto& [key, value] : config.fields().object()) {
    // A null matters only where it stands against a default.
    if ((value.is_null() && !defaults.has(key)) || key == "rope_parameters" || key == "rotary_dim") continue;
    fields.set(key, value.is_number() && !value.is_integer() ? shortest(value.number()) : value);
  }
  (family.to_folder != nullptr ? family.to_folder : state_attention)(config, fields);
  const std::string_view model_class = model_class_of(ModelConfig(fields, config.source()));
  fields.set("architectures", Json::Array{config.has("head_labels") ? "BertForSequenceClassification" : model_class});
  return fields;
}

void erase_fields(Json& fields, std::initializer_list<std::string_view> keys) {
  Json::Object members = fields.object();
  std::erase_if(members, [&](const auto& member) { return std::ranges::find(keys, member.first) != keys.end(); });
  fields = std::move(members);
}

void state_if_absent(const ModelConfig& config, Json& fields, std::string_view key, Json absent) {
  if (!config.has(key)) fields.set(key, std::move(absent));
}

void state_rope(const ModelConfig& config, const RopeOptions& rope, Json& fields) {
  fields.set("rope_theta", rope.theta);
  const ModelConfig stored = config.section("rope_parameters");
  Json::Object scaling = stored.fields().object();
  std::erase_if(scaling, [](const auto& member) { return member.second.is_null() || member.first == "rope_theta"; });
  if (stored.has("pair_factors")) {
    fields.set("rope_scaling", llama3_scaling(config, rope));
  } else if (stored.text("rope_type") != "default") {
    fields.set("rope_scaling", std::move(scaling));
  }
}

void state_attention(const ModelConfig& config, Json& fields) {
  const AttentionOptions heads = read_heads(config);
  const RopeOptions rope = read_partial_rope(config, heads.head_width);
  erase_fields(fields, {"v_head_dim"});
  fields.set("head_dim", heads.head_width);
  fields.set("num_key_value_heads", heads.kv_heads);
  if (rope.width != heads.head_width) {
    fields.set("partial_rotary_factor", static_cast<double>(rope.width) / static_cast<double>(heads.head_width));
  }
  if (config.number("sliding_window", 0) == 0) fields.set("sliding_window", nullptr);
  if (config.number("num_local_experts", 0) != 0) fields.set("num_experts", config.size("num_local_experts"));
  state_rope(config, rope, fields);
}

}  // namespace treadle
