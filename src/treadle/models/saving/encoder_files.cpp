#include "treadle/models/saving/encoder_files.h"

#include <algorithm>
#include <array>

#include "treadle/base/format.h"

namespace treadle {
namespace {

constexpr std::array gguf_poolings = {Pooling::mean, Pooling::first, Pooling::last};  // from 1
constexpr int rank_pooling = 4;

std::string text_of(const Json& value) { return value.dump(true) + "\n"; }

void state_labels(const EncoderSettings& settings, FolderWriter& writer) {
  Json::Object names;
  for (const std::string& label : settings.labels) names.emplace_back(std::to_string(names.size()), label);
  writer.set("id2label", std::move(names));
  if (!settings.sigmoid_scores)
    writer.set("sentence_transformers", Json::Object{{"activation_fn", "torch.nn.modules.linear.Identity"}});
}

void state_modules(const EncoderSettings& settings, FolderWriter& writer) {
  Json::Array modules;
  for (const auto& [path, kind] :
       {std::pair{"", "Transformer"}, {"1_Pooling", "Pooling"}, {"2_Normalize", "Normalize"}}) {
    if (modules.size() == 2 && !settings.normalizes) break;
    modules.emplace_back(Json::Object{{"idx", modules.size()},
                                      {"name", std::to_string(modules.size())},
                                      {"path", path},
                                      {"type", formatted("sentence_transformers.models.{}", kind)}});
  }
  writer.add("modules.json", text_of(modules));
  writer.add("1_Pooling/config.json",
             text_of(Json::Object{{"word_embedding_dimension", settings.hidden},
                                  {"pooling_mode_cls_token", settings.pooling[0] == Pooling::first},
                                  {"pooling_mode_mean_tokens", settings.pooling[0] == Pooling::mean},
                                  {"pooling_mode_lasttoken", settings.pooling[0] == Pooling::last}}));
}

}  // namespace

void state_encoder(const EncoderSettings& settings, const ModelConfig& config, GgufMetadata& metadata) {
  metadata.set("tokenizer.ggml.token_type_count", config.size("type_vocab_size"));
  if (settings.labels.empty()) {
    const auto* pooling = std::ranges::find(gguf_poolings, settings.pooling[0]);
    if (settings.pooling.size() > 1 || pooling == gguf_poolings.end()) {
      fail(ErrorKind::unsupported,
           "{}: GGUF cannot state its pooling. It has the mean, the first token and the last. Write a folder instead.",
           config.source());
    }
    metadata.set("bert.pooling_type", pooling - gguf_poolings.begin() + 1);
    metadata.set("bert.treadle.normalize", settings.normalizes);
  } else {
    metadata.set("bert.pooling_type", rank_pooling);
    metadata.set("bert.classifier.output_labels", Json::array_of(settings.labels));
    metadata.set("bert.treadle.sigmoid_scores", settings.sigmoid_scores);
  }
  if (settings.lowercases) metadata.set("bert.treadle.lowercase", true);
  if (!settings.prompt.empty()) metadata.set("bert.treadle.prompt", settings.prompt);
  if (settings.context > 0 && settings.context < config.size("max_position_embeddings"))
    metadata.set("bert.treadle.usual_length", settings.context);
}

void state_encoder(const EncoderSettings& settings, const ModelConfig& config, FolderWriter& writer) {
  (settings.labels.empty() ? state_modules : state_labels)(settings, writer);
  const int64_t length = settings.context > 0 ? settings.context : config.size("max_position_embeddings");
  writer.add("sentence_bert_config.json",
             text_of(Json::Object{{"max_seq_length", length}, {"do_lower_case", settings.lowercases}}));
  if (settings.prompt.empty()) return;
  writer.add("config_sentence_transformers.json",
             text_of(Json::Object{{"prompts", Json::Object{{"default", settings.prompt}}},
                                  {"default_prompt_name", "default"}}));
}

void copy_pooling(const StoredModel& stored, FolderWriter& writer) {
  const std::string pooling = read_encoder_settings(stored, {}).pooling_file;
  if (!pooling.empty() && pooling != "config.json") writer.add(pooling, stored.side_files()->read(pooling));
}

}  // namespace treadle
