// A folder's tokenizer, templates, stop tokens and sampling defaults as GGUF metadata.
#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/models/saving/gguf_plan.h"
#include "treadle/models/text_files.h"
#include "treadle/text/tokenizer/write_gguf.h"

namespace treadle {
namespace {

std::string id_key(std::string_view kind) { return formatted("tokenizer.ggml.{}_token_id", kind); }

void state_named_tokens(Json& stated, const OpenedModel& model, const Json& variables) {
  for (const auto& [kind, variable] : {std::pair{"bos", "bos_token"},
                                       {"eos", "eos_token"},
                                       {"unknown", "unk_token"},
                                       {"padding", "pad_token"},
                                       {"mask", "mask_token"}}) {
    if (stated.find(id_key(kind)) != nullptr || variables.find(variable) == nullptr) continue;
    const std::optional<TokenId> id = model.text.tokenizer->find_added(variables.at(variable).string());
    if (id) stated.set(id_key(kind), *id);
  }
  // Without one, llama.cpp takes an ordinary token for the start of a text.
  const Json* start = model.checkpoint.config.fields().find("bos_token_id");
  const bool is_printed =
      model.text.chat_template && model.text.chat_template->source().find("bos_token") != std::string::npos;
  if (stated.find(id_key("bos")) == nullptr && !is_printed && start != nullptr && start->is_integer() &&
      start->integer() >= 0 && start->integer() < model.text.tokenizer->size()) {
    stated.set(id_key("bos"), *start);
  }
}

/// GGUF has three keys for them, and Treadle one for any others.
void state_stop_tokens(Json& stated, const TextConfig& text, const Reporter& reporter) {
  std::vector<TokenId> left = text.stop_tokens;
  std::erase_if(left, [&](TokenId id) { return id >= text.tokenizer->size(); });
  if (stated.find(id_key("eos")) == nullptr && !left.empty()) stated.set(id_key("eos"), left[0]);
  std::erase_if(left, [&](TokenId id) { return stated.at(id_key("eos")) == id; });
  for (const TokenId id : spelled_stop_tokens(*text.tokenizer)) std::erase(left, id);
  for (size_t i = 0; i < left.size(); ++i) {
    if (i < 2) {
      stated.set(id_key(i == 0 ? "eot" : "eom"), left[i]);
    } else {
      reporter.note(
          formatted("Only Treadle will stop at the token {} (\"{}\"). Give it to other programs as a stop string.",
                    left[i], text.tokenizer->piece(left[i])));
    }
  }
  if (left.size() > 2) stated.set(more_stop_tokens_key, Json::Array(left.begin() + 2, left.end()));
}

void note_differences(const Json& stated, const TextConfig& text, int64_t rows, const Reporter& reporter) {
  if (text.tokenizer->size() > rows) {
    reporter.note(formatted("The tokenizer has {} tokens, but the model has only {}. The others are left out.",
                            text.tokenizer->size(), rows));
  }
  const Tokenizer written = Tokenizer::from_gguf(stated);
  for (const TokenId id : text.stop_tokens) {
    if (id >= std::min(written.size(), text.tokenizer->size())) continue;
    const std::string sample = formatted("a {0} b{0}c", text.tokenizer->piece(id));
    if (written.encode(sample) == text.tokenizer->encode(sample)) continue;
    return reporter.note(
        "GGUF cannot state how this tokenizer treats the spaces beside a special token, so a prompt "
        "may gain or lose a space there.");
  }
}

void state_templates(GgufMetadata& metadata, const TextConfig& text, const Json& config) {
  if (text.chat_template) {
    // One that could not be read has no source, and says why when it is rendered.
    if (text.chat_template->source().empty()) text.chat_template->render(Json::Object{});
    metadata.set("tokenizer.chat_template", text.chat_template->source());
  }
  const Json* listed = config.find("chat_template");
  if (listed == nullptr || !listed->is_array()) return;
  Json::Array names;
  for (const Json& item : listed->array()) {
    const std::string& name = item.at("name").string("A chat template's name");
    if (name == "default") continue;
    metadata.set("tokenizer.chat_template." + name, item.at("template"));
    names.emplace_back(name);
  }
  if (!names.empty()) metadata.set("tokenizer.chat_templates", names);
}

void state_sampling(GgufMetadata& metadata, const SamplingDefaults& sampling) {
  if (sampling.repetition_penalty != 1)
    metadata.set("general.sampling.penalty_repeat", double{sampling.repetition_penalty});
  if (sampling.temperature == 0) return;
  metadata.set("general.sampling.temp", double{sampling.temperature});
  metadata.set("general.sampling.top_k", sampling.top_k);
  metadata.set("general.sampling.top_p", double{sampling.top_p});
  metadata.set("general.sampling.min_p", double{sampling.min_p});
}

}  // namespace

void add_text(GgufMetadata& metadata, const OpenedModel& model, const SideFiles& files, const Reporter& reporter) {
  const TextConfig& text = model.text;
  const Json config = files.settings("tokenizer_config.json").fields();
  state_templates(metadata, text, config);
  state_sampling(metadata, text.sampling);
  if (!text.tokenizer) {
    if (files.has("tokenizer.model") || files.has("vocab.json") || files.has("vocab.txt")) {
      fail(ErrorKind::unsupported, "{} has no tokenizer.json, so the GGUF file would lose its tokenizer.",
           files.path().string());
    }
    reporter.note(formatted("{} has no tokenizer, so the GGUF file takes only token ids.", files.path().string()));
    return metadata.set("tokenizer.ggml.model", "none");
  }
  const int64_t rows = model.checkpoint.config.size("vocab_size");
  Json stated;
  try {
    stated = tokenization::write_gguf(files.json("tokenizer.json"), config, rows);
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", files.label("tokenizer.json"), error.what());
  }
  state_named_tokens(stated, model, read_token_variables(files));
  state_stop_tokens(stated, text, reporter);
  for (const auto& [key, value] : stated.object()) metadata.set(key, value);
  stated.set("general.architecture", model.checkpoint.config.text("model_type"));  // which matters for Phi-3
  note_differences(stated, text, rows, reporter);
}

}  // namespace treadle
