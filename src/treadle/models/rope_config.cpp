// RoPE's settings, in each form that transformers has written.
#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/models/layer_config.h"

namespace treadle {
namespace {

/// The section `key`, or its part for `layer_type` where it is nested by layer type.
ModelConfig rope_section(const ModelConfig& config, std::string_view key, std::string_view layer_type) {
  ModelConfig section = config.section(key);
  const bool nested = std::ranges::any_of(section.fields().object(), [](const auto& member) {
    return member.first.ends_with("_attention") || (member.second.is_object() && !member.second.find("__float__"));
  });
  if (!nested) return section;
  if (!section.has(layer_type)) config.reject(key, formatted("it needs an entry for {}", layer_type));
  return section.section(layer_type);
}

int64_t original_length(const ModelConfig& config, const ModelConfig& rope) {
  constexpr std::string_view key = "original_max_position_embeddings";
  if (config.has(key)) return config.size(key, most_positions);
  return rope.has(key) ? rope.size(key, most_positions) : config.size("max_position_embeddings", most_positions);
}

Llama3Scaling read_llama3(const ModelConfig& config, const ModelConfig& rope) {
  const Llama3Scaling scaling = {.factor = rope.positive("factor"),
                                 .original_length = original_length(config, rope),
                                 .low_turns = rope.positive("low_freq_factor"),
                                 .high_turns = rope.positive("high_freq_factor")};
  if (scaling.high_turns < scaling.low_turns) rope.reject("high_freq_factor", "it must not be below low_freq_factor");
  return scaling;
}

YarnScaling read_yarn(const ModelConfig& config, const ModelConfig& rope) {
  // transformers takes 0 for an absent value in these fields.
  const auto given = [&](std::string_view key) { return rope.number(key, 0) != 0; };
  rope.refuse_unless("extrapolation_factor", 1);

  YarnScaling yarn = {.original_length = original_length(config, rope), .truncate = rope.flag("truncate", true)};
  const auto length = static_cast<double>(config.size("max_position_embeddings", most_positions));
  yarn.factor = rope.positive("factor", length / static_cast<double>(yarn.original_length));
  if (given("beta_slow")) yarn.low_turns = rope.positive("beta_slow");
  if (given("beta_fast")) yarn.high_turns = rope.positive("beta_fast");
  if (rope.has("attention_factor")) {
    yarn.magnitude = rope.positive("attention_factor");
  } else if (given("mscale") && given("mscale_all_dim")) {
    yarn.magnitude = yarn_magnitude(yarn.factor, rope.positive("mscale")) /
                     yarn_magnitude(yarn.factor, rope.positive("mscale_all_dim"));
  }
  return yarn;
}

std::vector<float> read_factors(const ModelConfig& rope, std::string_view key, int64_t pairs) {
  std::vector<float> factors;
  for (const Json& factor : rope.list(key)) {
    const float value = factor.is_number() ? static_cast<float>(factor.number()) : 0;
    if (!std::isnormal(value) || value < 0) rope.reject(key, "each must be finite and above 0");
    factors.push_back(value);
  }
  if (std::ssize(factors) != pairs) rope.reject(key, formatted("a head has {} pairs", pairs));
  return factors;
}

/// transformers changes the factors when a sequence passes the original length, which spoils the keys in its cache.
/// Here the context chooses them once.
PairScaling read_longrope(const ModelConfig& config, const ModelConfig& rope, int64_t pairs) {
  const int64_t original = original_length(config, rope);
  const std::vector<float> near = read_factors(rope, "short_factor", pairs);
  const std::vector<float> far = read_factors(rope, "long_factor", pairs);
  const auto length = static_cast<double>(config.size("max_position_embeddings", most_positions));
  const double stretch = rope.positive("factor", length / static_cast<double>(original));
  const double magnitude =
      stretch > 1 ? std::sqrt(1 + std::log(stretch) / std::log(std::max<int64_t>(original, 2))) : 1;
  return {.factors = config.context() > 0 && config.context() <= original ? near : far,
          .magnitude = rope.positive("attention_factor", magnitude)};
}

ProportionalScaling read_proportional(const ModelConfig& rope) {
  const ProportionalScaling scaling = {.share = rope.positive("partial_rotary_factor", 1),
                                       .factor = rope.positive("factor", 1)};
  if (scaling.share > 1) rope.reject("partial_rotary_factor", "it must not be above 1");
  return scaling;
}

RopeScaling read_scaling(const ModelConfig& config, const ModelConfig& rope, int64_t width) {
  const std::string_view key = rope.has("rope_type") ? "rope_type" : "type";
  if (!rope.has(key) && rope.number("factor", 1) != 1) rope.reject("factor", "no rope_type says how to use it");
  const std::string type = rope.has(key) ? rope.text(key) : "default";
  if (type == "default") {
    if (!rope.has("pair_factors")) return LinearScaling{};
    return PairScaling{.factors = read_factors(rope, "pair_factors", width / 2)};
  }
  if (rope.has("pair_factors")) rope.refuse(key, "It cannot be combined with a factor for each pair.");
  if (type == "linear") return LinearScaling{rope.positive("factor")};
  if (type == "llama3") return read_llama3(config, rope);
  if (type == "proportional") return read_proportional(rope);
  // Early Phi-3 checkpoints call LongRoPE su or yarn.
  if (type == "longrope" || type == "su" || (type == "yarn" && rope.has("long_factor"))) {
    return read_longrope(config, rope, width / 2);
  }
  if (type == "yarn") return read_yarn(config, rope);
  rope.refuse(key, "It has the RoPE kinds default, linear, llama3, yarn, longrope and proportional.");
}

/// The sections that hold a layer type's settings.
struct RopeFields {
  RopeFields(const ModelConfig& config, std::string_view layer_type)
      : outer(config),
        parameters(rope_section(config, "rope_parameters", layer_type)),
        rope(rope_section(config, "rope_scaling", layer_type)) {
    // `rope_scaling` comes first: people add it by hand to a configuration that has `rope_parameters`.
    if (rope.fields().object().empty()) rope = parameters;
  }

  const ModelConfig& holder_of(std::string_view key) const {
    if (rope.has(key)) return rope;
    return parameters.has(key) ? parameters : outer;
  }

  const ModelConfig& outer;
  ModelConfig parameters;
  ModelConfig rope;
};

RopeOptions read_options(const RopeFields& fields, int64_t width) {
  const ModelConfig& with_theta = fields.holder_of("rope_theta");
  const double theta = with_theta.positive("rope_theta");
  if (theta <= 1) with_theta.reject("rope_theta", "it must be above 1");
  if (width % 2 != 0 || width == 0) {
    fail(ErrorKind::invalid_data, "{}: a head is {} wide, but RoPE needs an even width.", fields.outer.source(), width);
  }
  RopeOptions options = {.width = width, .theta = theta, .scaling = read_scaling(fields.outer, fields.rope, width)};
  fields.rope.refuse_unless("llama_4_scaling_beta", 0);
  return options;
}

}  // namespace

RopeOptions read_rope(const ModelConfig& config, int64_t head_width, std::string_view layer_type) {
  const RopeFields fields(config, layer_type);
  RopeOptions options = read_options(fields, head_width);
  config.refuse_unless("rotary_dim", head_width);
  if (!std::holds_alternative<ProportionalScaling>(options.scaling)) {
    fields.holder_of("partial_rotary_factor").refuse_unless("partial_rotary_factor", 1);
  }
  fields.rope.refuse_unless("mrope_section");
  return options;
}

RopeOptions read_partial_rope(const ModelConfig& config, int64_t head_width, std::string_view layer_type) {
  const RopeFields fields(config, layer_type);
  if (config.has("rotary_dim")) return read_options(fields, config.size("rotary_dim", head_width));
  constexpr std::string_view key = "partial_rotary_factor";
  const double share = fields.holder_of(key).positive(key, 1);
  const auto width = static_cast<int64_t>(std::min(share, 2.0) * static_cast<double>(head_width));
  if (share > 1 || (share < 1 && (width == 0 || width % 2 != 0))) {
    fields.holder_of(key).reject(key, formatted("it must take whole pairs of a head's {} values", head_width));
  }
  RopeOptions options = read_options(fields, width);
  if (std::holds_alternative<ProportionalScaling>(options.scaling)) options.width = head_width;
  return options;
}

int64_t read_trained_length(const ModelConfig& config, const RopeOptions& rope) {
  const int64_t length = config.size("max_position_embeddings", most_positions);
  const auto* yarn = std::get_if<YarnScaling>(&rope.scaling);
  if (yarn == nullptr) return length;
  const double extended = std::min<double>(yarn->factor * static_cast<double>(yarn->original_length), most_positions);
  return std::max(length, static_cast<int64_t>(extended));
}

}  // namespace treadle
