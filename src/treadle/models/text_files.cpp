#include "treadle/models/text_files.h"

#include <algorithm>
#include <array>

#include "treadle/base/format.h"
#include "treadle/io/gguf.h"
#include "treadle/models/checkpoint.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

template <class Make>
Tokenizer tokenizer_of(const fs::path& file, const Make& make) {
  try {
    return make();
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", file.string(), error.what());
  }
}

/// Files mark the absence of a token with -1, or with the same bits unsigned.
void add_stop_token(TextConfig& text, int64_t id) {
  if (id < 0 || id > INT32_MAX || std::ranges::find(text.stop_tokens, id) != text.stop_tokens.end()) return;
  text.stop_tokens.push_back(static_cast<TokenId>(id));
}

void add_stop_tokens(TextConfig& text, const ModelConfig& config, std::string_view key) {
  constexpr size_t most = 4096;
  if (!config.has(key)) return;
  if (!config.fields().at(key).is_array()) return add_stop_token(text, config.integer(key));
  if (config.list(key).size() > most) config.reject(key, formatted("it may list at most {} tokens", most));
  for (const Json& id : config.list(key))
    add_stop_token(text, id.integer(formatted("{}: each of {}", config.source(), key)));
}

struct SamplingKeys {
  std::string_view temperature, top_k, top_p, min_p, repetition_penalty;
};

float number_within(const ModelConfig& config, std::string_view key, double fallback, double most) {
  const double value = config.number(key, fallback);
  if (!(value >= 0 && value <= most)) config.reject(key, formatted("it must be from 0 to {}", most));
  return static_cast<float>(value);
}

/// The fallbacks are those of transformers.
SamplingDefaults read_sampling(const ModelConfig& config, const SamplingKeys& keys, bool samples) {
  const auto penalty = static_cast<float>(config.positive(keys.repetition_penalty, 1));
  if (!samples) return {.repetition_penalty = penalty};
  const int64_t top_k = config.has(keys.top_k) ? config.integer(keys.top_k) : 50;
  return {.temperature = number_within(config, keys.temperature, 1, 1000),
          .top_k = static_cast<int32_t>(std::clamp<int64_t>(top_k, 0, INT32_MAX)),
          .top_p = number_within(config, keys.top_p, 1, 1),
          .min_p = number_within(config, keys.min_p, 0, 1),
          .repetition_penalty = penalty};
}

void note_ignored_settings(const ModelConfig& generation, const Reporter& reporter) {
  constexpr std::array<std::pair<std::string_view, double>, 5> neutral_values = {
      {{"num_beams", 1}, {"typical_p", 1}, {"no_repeat_ngram_size", 0}, {"epsilon_cutoff", 0}, {"eta_cutoff", 0}}};
  for (const auto& [key, neutral] : neutral_values) {
    if (generation.number(key, neutral) != neutral) {
      reporter.note(formatted("{}: Treadle does not implement {}, and samples without it.", generation.source(), key));
    }
  }
}

/// `bos_token` and its like, each stored as a string or as an object with a `content`.
Json special_token_variables(const ModelConfig& tokenizer_config, const ModelConfig& special_tokens) {
  Json variables = Json::Object{};
  for (const ModelConfig* config : {&special_tokens, &tokenizer_config}) {
    for (const char* key :
         {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}) {
      if (!config->has(key)) continue;
      const bool wrapped = config->fields().at(key).is_object();
      variables.set(key, wrapped ? config->section(key).text("content") : config->text(key));
    }
  }
  return variables;
}

/// A model can still continue raw text when its template does not parse, so that error is raised by each rendering.
ChatTemplate parse_template(std::string_view source, const std::string& name, Json variables) {
  // What transformers passes where its caller gives nothing.
  variables.set("tools", nullptr);
  variables.set("documents", nullptr);
  variables.set("add_generation_prompt", false);
  try {
    return {source, name, std::move(variables)};
  } catch (const Error& error) {
    return ChatTemplate(Error(error.kind(), formatted("{} `run --raw` does without the chat template.", error.what())));
  }
}

/// The field `chat_template`: a string, or a list of named templates of which one is the default.
std::optional<ChatTemplate> template_field(const ModelConfig& config, const Json& variables, const Reporter& reporter) {
  constexpr std::string_view key = "chat_template";
  if (!config.has(key)) return std::nullopt;
  if (!config.fields().at(key).is_array()) return parse_template(config.text(key), config.source(), variables);
  for (const Json& item : config.list(key)) {
    const ModelConfig named(item, config.source() + ": a chat template");
    if (named.text("name") == "default") return parse_template(named.text("template"), config.source(), variables);
  }
  reporter.note(formatted("{}: none of its chat templates is named \"default\", so none is used.", config.source()));
  return std::nullopt;
}

std::optional<ChatTemplate> read_template(const SideFiles& files, const ModelConfig& tokenizer_config,
                                          const Reporter& reporter) {
  const Json variables = read_token_variables(files);
  if (constexpr std::string_view file = "chat_template.jinja"; files.has(file)) {
    return parse_template(files.read(file), files.label(file), variables);
  }
  const ModelConfig separate = files.settings("chat_template.json");
  return template_field(separate.has("chat_template") ? separate : tokenizer_config, variables, reporter);
}

/// The metadata about text, without the vocabulary.
ModelConfig gguf_text_settings(const GgufFile& file) {
  Json::Object settings;
  for (const auto& member : file.metadata().object()) {
    if (!member.second.is_array() || member.first == more_stop_tokens_key) settings.push_back(member);
  }
  return {std::move(settings), file.path().string()};
}

Json gguf_token_variables(const GgufFile& file, const ModelConfig& settings) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> names = {
      {{"bos", "bos_token"}, {"eos", "eos_token"}, {"unknown", "unk_token"}, {"padding", "pad_token"}}};
  Json variables = Json::Object{};
  const Json* tokens = file.metadata().find("tokenizer.ggml.tokens");
  if (tokens == nullptr || !tokens->is_array()) return variables;
  for (const auto& [stored, variable] : names) {
    const std::string key = formatted("tokenizer.ggml.{}_token_id", stored);
    const int64_t id = settings.has(key) ? settings.integer(key) : -1;
    if (id >= 0 && id < std::ssize(tokens->array())) variables.set(variable, tokens->array()[id]);
  }
  return variables;
}

}  // namespace

std::vector<TokenId> spelled_stop_tokens(const Tokenizer& tokenizer) {
  // <|end|> ends Phi's turn, but only one message of gpt-oss's, whose turn ends with <|return|>.
  const char* last = tokenizer.find_added("<|return|>") ? "<|return|>" : "<|end|>";
  std::vector<TokenId> ids;
  for (const char* spelling : {"<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>",
                               "<end_of_turn>", "<eos>", "<turn|>", "<|tool_response>", "<|call|>", last}) {
    const std::optional<TokenId> id = tokenizer.find_added(spelling);
    if (id && tokenizer.is_control(*id)) ids.push_back(*id);
  }
  return ids;
}

Json read_token_variables(const SideFiles& files) {
  return special_token_variables(files.settings("tokenizer_config.json"), files.settings("special_tokens_map.json"));
}

Json read_token_variables(const GgufFile& file) { return gguf_token_variables(file, gguf_text_settings(file)); }

TextConfig read_text_config(const SideFiles& files, const Reporter& reporter, const fs::path& config_file) {
  TextConfig text;
  const ModelConfig tokenizer_config = files.settings("tokenizer_config.json");
  if (constexpr std::string_view file = "tokenizer.json"; files.has(file)) {
    const Json contents = files.json(file);
    text.tokenizer =
        tokenizer_of(files.label(file), [&] { return Tokenizer::from_json(contents, tokenizer_config.fields()); });
  } else if (files.has("tokenizer.model") || files.has("vocab.json")) {
    reporter.note(
        formatted("{} has its tokenizer in an old form, but Treadle reads tokenizer.json. Load and save the tokenizer "
                  "with transformers to make one.",
                  files.path().string()));
  }
  text.chat_template = read_template(files, tokenizer_config, reporter);

  const ModelConfig model =
      config_file.empty() ? text_model_config(files.settings("config.json")) : read_model_config(config_file);
  const ModelConfig generation = files.has("generation_config.json") ? files.settings("generation_config.json") : model;
  add_stop_tokens(text, model, "eos_token_id");
  add_stop_tokens(text, generation, "eos_token_id");
  if (text.tokenizer) add_stop_token(text, text.tokenizer->eos().value_or(-1));
  std::ranges::sort(text.stop_tokens);

  text.sampling = read_sampling(generation, {"temperature", "top_k", "top_p", "min_p", "repetition_penalty"},
                                generation.flag("do_sample"));
  note_ignored_settings(generation, reporter);
  return text;
}

TextConfig read_text_config(const GgufFile& file) {
  TextConfig text;
  const ModelConfig settings = gguf_text_settings(file);
  const std::string model = settings.has("tokenizer.ggml.model") ? settings.text("tokenizer.ggml.model") : "none";
  if (model != "none" && model != "no_vocab") {
    text.tokenizer = tokenizer_of(file.path(), [&] { return Tokenizer::from_gguf(file.metadata()); });
    add_stop_token(text, text.tokenizer->eos().value_or(-1));
    for (const TokenId id : spelled_stop_tokens(*text.tokenizer)) add_stop_token(text, id);
  }
  for (const char* kind : {"eos", "eot", "eom"})
    add_stop_tokens(text, settings, formatted("tokenizer.ggml.{}_token_id", kind));
  add_stop_tokens(text, settings, more_stop_tokens_key);
  std::ranges::sort(text.stop_tokens);

  if (settings.has("tokenizer.chat_template")) {
    text.chat_template = parse_template(settings.text("tokenizer.chat_template"),
                                        settings.source() + " (chat template)", gguf_token_variables(file, settings));
  }

  // GGUF has no `do_sample`: a file that says how to sample asks for it.
  constexpr SamplingKeys keys = {"general.sampling.temp", "general.sampling.top_k", "general.sampling.top_p",
                                 "general.sampling.min_p", "general.sampling.penalty_repeat"};
  const bool samples = settings.has(keys.temperature) || settings.has(keys.top_k) || settings.has(keys.top_p) ||
                       settings.has(keys.min_p);
  text.sampling = read_sampling(settings, keys, samples);
  return text;
}

}  // namespace treadle
