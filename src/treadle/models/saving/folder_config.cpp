#include "treadle/models/saving/folder_config.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/models/architecture.h"
#include "treadle/models/families/gemma4_config.h"
#include "treadle/models/layer_config.h"

namespace treadle {
namespace {

void erase(Json& fields, std::initializer_list<std::string_view> keys) {
  Json::Object members = fields.object();
  std::erase_if(members, [&](const auto& member) { return std::ranges::find(keys, member.first) != keys.end(); });
  fields = std::move(members);
}

/// For a key whose absence means something else in GGUF than in transformers.
void state_or(const ModelConfig& config, Json& fields, std::string_view key, Json absent) {
  if (!config.has(key)) fields.set(key, std::move(absent));
}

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

/// In the spelling that transformers 4 and 5 both read.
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
  erase(fields, {"v_head_dim"});
  fields.set("head_dim", heads.head_width);
  fields.set("num_key_value_heads", heads.kv_heads);
  if (rope.width != heads.head_width) {
    fields.set("partial_rotary_factor", static_cast<double>(rope.width) / static_cast<double>(heads.head_width));
  }
  if (config.number("sliding_window", 0) == 0) fields.set("sliding_window", nullptr);
  if (config.number("num_local_experts", 0) != 0) fields.set("num_experts", config.size("num_local_experts"));
  state_rope(config, rope, fields);
}

void state_nothing(const ModelConfig& /*config*/, Json& /*fields*/) {}

void state_gemma(const ModelConfig& config, Json& fields) {
  if (const Json* pattern = config.fields().find("sliding_window_pattern"); pattern != nullptr && pattern->is_array()) {
    config.refuse("sliding_window_pattern", "A folder needs it as a period.");
  }
  state_attention(config, fields);
}

void state_gpt_oss(const ModelConfig& config, Json& fields) {
  state_attention(config, fields);
  erase(fields, {"num_experts", "moe_intermediate_size"});
  fields.set("swiglu_limit", config.positive("swiglu_limit"));  // transformers refuses an integer
  // Without these, transformers takes the published model's YaRN.
  if (fields.find("rope_scaling") == nullptr) fields.set("rope_scaling", Json::Object{{"rope_type", "default"}});
}

void state_deepseek(const ModelConfig& config, Json& fields) {
  erase(fields, {"head_dim", "num_local_experts", "gating", "mla_key_width", "mla_value_width", "yarn_multiplier"});
  fields.set("num_key_value_heads", config.size("num_attention_heads"));
  fields.set("num_nextn_predict_layers", 0);
  if (config.has("num_local_experts")) fields.set("n_routed_experts", config.size("num_local_experts"));
  if (config.number("q_lora_rank", 0) == 0) fields.set("q_lora_rank", nullptr);
  for (const char* key : {"first_k_dense_replace", "n_shared_experts"}) state_or(config, fields, key, 0);
  state_or(config, fields, "routed_scaling_factor", 1.0);
  state_or(config, fields, "norm_topk_prob", false);
  if (config.number("n_group", 0) <= 1) {
    for (const char* key : {"n_group", "topk_group"}) fields.set(key, 1);
    if (config.text("model_type") == "deepseek_v2") fields.set("topk_method", "greedy");
  }
  state_rope(config, read_rope(config, config.size("qk_rope_head_dim")), fields);
}

/// GGUF states the total width of a scan's heads. `expansion` may be empty.
void state_scan_width(const ModelConfig& config, Json& fields, std::string_view heads, std::string_view width,
                      std::string_view expansion) {
  constexpr std::string_view key = "ssm_inner_size";
  erase(fields, {key});
  fields.set(width, config.size(key) / config.size(heads));
  if (expansion.empty()) return;
  if (config.size(key) % config.size("hidden_size") != 0)
    config.refuse(key, "A folder needs it as a multiple of the hidden size.");
  fields.set(expansion, config.size(key) / config.size("hidden_size"));
}

void state_mamba2(const ModelConfig& config, Json& fields) {
  erase(fields, {"layer_types", "max_position_embeddings", "intermediate_size", "num_attention_heads", "rms_norm_eps",
                 "attention_bias", "mlp_bias"});
  state_scan_width(config, fields, "num_heads", "head_dim", "expand");
}

void state_granite(const ModelConfig& config, Json& fields) {
  ModelConfig turning = config;
  if (!config.section("rope_parameters").has("rope_theta")) turning.set("rope_theta", 10000);
  state_attention(turning, fields);
  erase(fields, {"uses_rope", "num_experts"});
  const double usual_scale = 1 / std::sqrt(static_cast<double>(read_heads(config).head_width));
  state_or(config, fields, "attention_multiplier", usual_scale);
  // Only Granite 4 has an MLP of that name, even where GGUF calls the model an older Granite.
  const bool has_shared = config.number("shared_intermediate_size", 0) != 0;
  if (!has_shared && config.text("model_type") != "granitemoehybrid") {
    return erase(fields, {"layer_types", "position_embedding_type", "mamba_proj_bias", "mamba_conv_bias"});
  }
  fields.set("model_type", "granitemoehybrid");
  for (const char* key : {"num_local_experts", "num_experts_per_tok"}) state_or(config, fields, key, 0);
  if (!has_shared) {
    if (config.number("num_local_experts", 0) != 0) config.reject("shared_intermediate_size", "a folder needs it");
    fields.set("shared_intermediate_size", config.size("intermediate_size"));
  }
  if (config.number("ssm_inner_size", 0) != 0)
    return state_scan_width(config, fields, "mamba_n_heads", "mamba_d_head", "mamba_expand");
  fields.set("mamba_n_heads", 1);  // transformers checks it, though no layer has a scan
}

void state_lfm2(const ModelConfig& config, Json& fields) {
  state_attention(config, fields);
  state_or(config, fields, "routed_scaling_factor", 1.0);
}

void state_qwen3_5(const ModelConfig& config, Json& fields) {
  state_attention(config, fields);
  erase(fields, {"tiled_value_heads", "draft_layers", "full_attention_interval"});
  if (!config.has("intermediate_size")) erase(fields, {"intermediate_size"});
  state_scan_width(config, fields, "linear_num_value_heads", "linear_value_head_dim", "");
  Json rope =
      fields.find("rope_scaling") != nullptr ? fields.at("rope_scaling") : Json::Object{{"rope_type", "default"}};
  rope.set("rope_theta", fields.at("rope_theta"));
  if (fields.find("partial_rotary_factor") == nullptr) fields.set("partial_rotary_factor", 1.0);
  rope.set("partial_rotary_factor", fields.at("partial_rotary_factor"));
  if (const ModelConfig stored = config.section("rope_parameters"); stored.has("mrope_section")) {
    Json::Array sections = stored.list("mrope_section");
    sections.resize(3, 0);
    rope.set("mrope_section", std::move(sections));
    rope.set("mrope_interleaved", true);
  }
  erase(fields, {"rope_scaling", "rope_theta"});
  fields.set("rope_parameters", std::move(rope));
}

/// A RoBERTa stays a BERT, since GGUF has lost the positions that it skips.
void state_bert(const ModelConfig& /*config*/, Json& fields) {
  erase(fields, {"head_labels", "label_names", "pooling_type", "normalizes", "lowercases", "prompt", "usual_length",
                 "sigmoid_scores", "is_causal", "attention_bias", "mlp_bias", "tie_word_embeddings"});
}

void state_gemma4(const ModelConfig& config, Json& fields) {
  erase(fields,
        {"per_layer_config", "sliding_window_pattern", "global_v_head_dim", "global_rotary_dim", "local_rotary_dim",
         "rope_local_base_freq", "rope_theta", "num_local_experts", "query_pre_attn_scalar", "hidden_act"});
  families::state_gemma4_layers(config, fields);
}

struct Family {
  std::string_view name;
  void (*state)(const ModelConfig&, Json&);
};

/// Those that need more than `state_attention`.
constexpr auto special_families = std::to_array<Family>({
    {"bert", state_bert},
    {"deepseek_v2", state_deepseek},
    {"deepseek_v3", state_deepseek},
    {"gemma2", state_gemma},
    {"gemma3_text", state_gemma},
    {"gemma4_text", state_gemma4},
    {"gpt2", state_nothing},
    {"gpt_oss", state_gpt_oss},
    {"granite", state_granite},
    {"granitemoe", state_granite},
    {"granitemoehybrid", state_granite},
    {"lfm2_moe", state_lfm2},
    {"mamba2", state_mamba2},
    {"qwen3_5_moe_text", state_qwen3_5},
    {"qwen3_5_text", state_qwen3_5},
});

const std::string& model_class_of(const ModelConfig& config) {
  const Architecture& architecture = find_architecture(config);
  if (architecture.model_class.empty()) {
    fail(ErrorKind::unsupported, "{}: Treadle cannot write {} from GGUF to a folder.", config.source(),
         architecture.name);
  }
  return architecture.model_class;
}

}  // namespace

Json shortest(double value) { return std::stod(formatted("{}", static_cast<float>(value))); }

Json folder_config(const ModelConfig& config) {
  Json fields = Json::Object{{"architectures", nullptr}};
  const ModelConfig defaults(find_architecture(config).defaults, config.source());
  for (const auto& [key, value] : config.fields().object()) {
    // A null matters only where it stands against a default.
    if ((value.is_null() && !defaults.has(key)) || key == "rope_parameters" || key == "rotary_dim") continue;
    fields.set(key, value.is_number() && !value.is_integer() ? shortest(value.number()) : value);
  }
  const auto* special = std::ranges::find(special_families, config.text("model_type"), &Family::name);
  (special == special_families.end() ? state_attention : special->state)(config, fields);
  const std::string_view model_class = model_class_of(ModelConfig(fields, config.source()));
  fields.set("architectures", Json::Array{config.has("head_labels") ? "BertForSequenceClassification" : model_class});
  return fields;
}

}  // namespace treadle
