#include "treadle/models/encoder_settings.h"

#include <algorithm>
#include <array>
#include <utility>

#include "treadle/base/format.h"

namespace treadle {
namespace {

/// In the order of `Pooling`: the name in `pooling_mode`, and the older flag.
constexpr std::array<std::pair<std::string_view, std::string_view>, 6> pooling_names = {{
    {"cls", "pooling_mode_cls_token"},
    {"max", "pooling_mode_max_tokens"},
    {"mean", "pooling_mode_mean_tokens"},
    {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    {"weightedmean", "pooling_mode_weightedmean_tokens"},
    {"lasttoken", "pooling_mode_lasttoken"},
}};

std::vector<Pooling> read_pooling(const ModelConfig& config) {
  std::vector<Pooling> modes;
  if (const Json* named = config.fields().find("pooling_mode")) {
    for (const Json& name : named->is_array() ? named->array() : Json::Array{*named}) {
      const auto found =
          std::ranges::find_if(pooling_names, [&](const auto& each) { return name == Json(each.first); });
      if (found == pooling_names.end()) config.refuse("pooling_mode");
      modes.push_back(static_cast<Pooling>(found - pooling_names.begin()));
    }
  } else {
    for (size_t mode = 0; mode < pooling_names.size(); ++mode) {
      if (config.flag(pooling_names[mode].second)) modes.push_back(static_cast<Pooling>(mode));
    }
  }
  if (modes.empty()) fail(ErrorKind::invalid_data, "{} names no pooling mode.", config.source());
  return modes;
}

void read_modules(const SideFiles& files, EncoderSettings& settings) {
  constexpr std::string_view file = "modules.json";
  if (!files.has(file)) return;
  const Json modules = files.json(file);
  for (const Json& fields : modules.array(files.label(file))) {
    const ModelConfig module(fields, files.label(file));
    const std::string& type = module.text("type");
    if (type.ends_with(".Transformer")) {
      module.refuse_unless("path", "");
    } else if (type.ends_with(".Pooling")) {
      if (module.text("path").find_first_of("/.") != std::string::npos)
        module.reject("path", "it must be a folder beside it");
      settings.pooling_file = std::filesystem::path(module.text("path")) / "config.json";
      const ModelConfig config(files.json(settings.pooling_file), files.label(settings.pooling_file));
      if (!settings.prompt.empty()) config.refuse_unless("include_prompt", true);
      settings.pooling = read_pooling(config);
    } else if (type.ends_with(".Normalize")) {
      settings.normalizes = true;
    } else {
      module.refuse("type", "It runs the modules Transformer, Pooling and Normalize.");
    }
  }
}

void read_score_function(const ModelConfig& config, std::string_view key, EncoderSettings& settings) {
  if (!config.has(key)) return;
  settings.sigmoid_scores = config.text(key).ends_with(".Sigmoid");
  if (!settings.sigmoid_scores && !config.text(key).ends_with(".Identity")) config.refuse(key);
}

void read_sentence_files(const SideFiles& files, EncoderSettings& settings) {
  const ModelConfig general = files.settings("config_sentence_transformers.json");
  if (general.has("default_prompt_name"))
    settings.prompt = general.section("prompts").text(general.text("default_prompt_name"));
  general.refuse_unless("truncate_dim");
  read_score_function(general, "activation_fn", settings);
  read_modules(files, settings);

  const ModelConfig transformer = files.settings("sentence_bert_config.json");
  settings.lowercases = transformer.flag("do_lower_case");
  const double longest = files.settings("tokenizer_config.json").number("model_max_length", 0);
  settings.context = static_cast<int64_t>(std::clamp<double>(longest, 0, most_positions));
  if (transformer.has("max_seq_length")) settings.context = transformer.size("max_seq_length");
}

/// Only Treadle's GGUF files say whether to normalize. The users of others expect it.
void read_gguf_pooling(const ModelConfig& config, EncoderSettings& settings, const Reporter& reporter) {
  settings.normalizes = config.flag("normalizes", true);
  const int64_t type = config.has("pooling_type") ? config.integer("pooling_type") : 0;
  if (type < 0 || type > 3) config.refuse("pooling_type");
  if (type == 0) reporter.note(formatted("{} names no pooling, so an embedding is the mean.", config.source()));
  settings.pooling = {std::array{Pooling::mean, Pooling::mean, Pooling::first, Pooling::last}[type]};
}

/// The keys that Treadle adds to GGUF's.
void read_own_keys(const ModelConfig& config, EncoderSettings& settings) {
  settings.lowercases = config.flag("lowercases");
  settings.sigmoid_scores = config.flag("sigmoid_scores", true);
  if (config.has("prompt")) settings.prompt = config.text("prompt");
  if (config.has("usual_length")) settings.context = config.size("usual_length", most_positions);
}

std::vector<std::string> read_labels(const ModelConfig& config) {
  std::vector<std::string> labels;
  const ModelConfig names = config.section("id2label");
  for (size_t id = 0; config.has("head_labels") && std::cmp_less(id, config.size("head_labels")); ++id) {
    if (config.has("label_names") && id < config.list("label_names").size()) {
      labels.push_back(config.list("label_names")[id].string("A label"));
    } else {
      labels.push_back(names.has(std::to_string(id)) ? names.text(std::to_string(id)) : formatted("LABEL_{}", id));
    }
  }
  return labels;
}

}  // namespace

EncoderSettings read_encoder_settings(const StoredModel& stored, const Reporter& reporter) {
  const ModelConfig config = stored.checkpoint().config;
  EncoderSettings settings = {{.hidden = config.size("hidden_size"),
                               .token_types = config.size("type_vocab_size"),
                               .labels = read_labels(config)}};
  read_score_function(config, "sbert_ce_default_activation_function", settings);
  read_score_function(config.section("sentence_transformers"), "activation_fn", settings);
  if (stored.side_files() != nullptr) {
    read_sentence_files(*stored.side_files(), settings);
  } else {
    read_own_keys(config, settings);
    if (settings.labels.empty()) read_gguf_pooling(config, settings, reporter);
  }
  return settings;
}

}  // namespace treadle
