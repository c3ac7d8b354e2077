#include "treadle/models/saving/gguf_folder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/io/gguf.h"
#include "treadle/models/architecture.h"
#include "treadle/models/layer_config.h"
#include "treadle/models/text_files.h"
#include "treadle/text/tokenizer/write_json.h"

namespace treadle {
namespace {

/// transformers' class for each family that is written.
constexpr std::pair<std::string_view, std::string_view> classes[] = {
    {"gemma2", "Gemma2ForCausalLM"},      {"gemma3_text", "Gemma3ForCausalLM"}, {"gpt2", "GPT2LMHeadModel"},
    {"llama", "LlamaForCausalLM"},        {"mistral", "MistralForCausalLM"},    {"mixtral", "MixtralForCausalLM"},
    {"phi3", "Phi3ForCausalLM"},          {"qwen2", "Qwen2ForCausalLM"},        {"qwen3", "Qwen3ForCausalLM"},
    {"qwen3_moe", "Qwen3MoeForCausalLM"}, {"smollm3", "SmolLM3ForCausalLM"}};

std::string_view class_of(const ModelConfig& config) {
  std::string known;
  for (const auto& [family, name] : classes) {
    if (family == config.text("model_type")) return name;
    known += formatted("{}{}", known.empty() ? "" : ", ", family);
  }
  fail(ErrorKind::unsupported,
       "{}: Treadle cannot write {} from GGUF to a folder. It writes {}. Name the Hugging Face model that the file was "
       "made from: an adapter fits both.",
       config.source(), config.text("model_type"), known);
}

/// 1e-05 for the f32 that a double shows as 9.999999747378752e-06.
Json shortest(double value) { return std::stod(formatted("{}", static_cast<float>(value))); }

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
void state_attention(const ModelConfig& config, Json& fields) {
  const AttentionOptions heads = read_heads(config);
  const RopeOptions rope = read_partial_rope(config, heads.head_width);
  fields.set("head_dim", heads.head_width);
  fields.set("num_key_value_heads", heads.kv_heads);
  fields.set("rope_theta", rope.theta);
  if (rope.width != heads.head_width) {
    fields.set("partial_rotary_factor", static_cast<double>(rope.width) / static_cast<double>(heads.head_width));
  }
  if (config.number("sliding_window", 0) == 0) fields.set("sliding_window", nullptr);
  const ModelConfig stored = config.section("rope_parameters");
  Json::Object scaling = stored.fields().object();
  std::erase_if(scaling, [](const auto& member) { return member.second.is_null() || member.first == "rope_theta"; });
  if (stored.has("pair_factors")) {
    fields.set("rope_scaling", llama3_scaling(config, rope));
  } else if (stored.text("rope_type") != "default") {
    fields.set("rope_scaling", std::move(scaling));
  }
}

Json configuration(const ModelConfig& config) {
  const Architecture& architecture = find_architecture(config);
  Json fields = Json::Object{{"architectures", Json::Array{class_of(config)}}};
  if (const Json* pattern = config.fields().find("sliding_window_pattern"); pattern != nullptr && pattern->is_array()) {
    config.refuse("sliding_window_pattern", "A folder needs it as a period.");
  }
  const ModelConfig defaults(architecture.defaults, config.source());
  for (const auto& [key, value] : config.fields().object()) {
    // A null matters only where it stands against a default.
    if ((value.is_null() && !defaults.has(key)) || key == "rope_parameters" || key == "rotary_dim" ||
        key == "v_head_dim")
      continue;
    fields.set(key, value.is_number() && !value.is_integer() ? shortest(value.number()) : value);
  }
  if (config.number("num_local_experts", 0) != 0) fields.set("num_experts", config.size("num_local_experts"));
  if (!architecture.learned_positions) state_attention(config, fields);
  return fields;
}

Json generation_config(const TextConfig& text) {
  const SamplingDefaults& sampling = text.sampling;
  Json fields = Json::Object{{"eos_token_id", Json::array_of(text.stop_tokens)},
                             {"repetition_penalty", shortest(sampling.repetition_penalty)},
                             {"do_sample", sampling.temperature != 0}};
  if (sampling.temperature == 0) return fields;
  fields.set("temperature", shortest(sampling.temperature));
  fields.set("top_k", sampling.top_k);
  fields.set("top_p", shortest(sampling.top_p));
  if (sampling.min_p != 0) fields.set("min_p", shortest(sampling.min_p));
  return fields;
}

Json tokenizer_config(const GgufFile& file) {
  constexpr std::string_view prefix = "tokenizer.chat_template.";
  Json fields = read_token_variables(file);
  fields.set("tokenizer_class", "PreTrainedTokenizerFast");
  Json::Array named;
  for (const auto& [key, value] : file.metadata().object()) {
    if (key.starts_with(prefix))
      named.emplace_back(Json::Object{{"name", key.substr(prefix.size())}, {"template", value}});
  }
  const Json* usual = file.metadata().find("tokenizer.chat_template");
  if (usual != nullptr && named.empty()) fields.set("chat_template", *usual);
  if (named.empty()) return fields;
  if (usual != nullptr) named.emplace_back(Json::Object{{"name", "default"}, {"template", *usual}});
  fields.set("chat_template", std::move(named));
  return fields;
}

}  // namespace

FolderWriter folder_writer_for_gguf(const OpenedModel& model) {
  Json config = configuration(model.checkpoint.config);
  const std::optional<Tokenizer>& tokenizer = model.text.tokenizer;
  // A family's defaults for these are another model's tokens.
  config.set("bos_token_id", tokenizer && tokenizer->bos() ? Json(*tokenizer->bos()) : Json());
  config.set("eos_token_id", tokenizer && tokenizer->eos() ? Json(*tokenizer->eos()) : Json());
  config.set("pad_token_id", nullptr);
  if (!tokenizer) return {std::move(config), FolderWriter::TextFiles()};
  const GgufFile file(model.checkpoint.source);
  return {std::move(config),
          FolderWriter::TextFiles{{"tokenizer.json", tokenization::write_json(file.metadata()).dump()},
                                  {"tokenizer_config.json", tokenizer_config(file).dump(true) + "\n"},
                                  {"generation_config.json", generation_config(model.text).dump(true) + "\n"}}};
}

}  // namespace treadle
