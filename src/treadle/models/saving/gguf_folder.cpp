#include "treadle/models/saving/gguf_folder.h"

#include <utility>

#include "treadle/models/architecture.h"
#include "treadle/models/saving/encoder_files.h"
#include "treadle/models/saving/folder_config.h"
#include "treadle/models/text_files.h"
#include "treadle/text/tokenizer/write_json.h"

namespace treadle {
namespace {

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

FolderWriter folder_writer_for_gguf(const StoredModel& stored, const OpenedModel& model) {
  const ModelConfig& config = model.checkpoint.config;
  const bool is_encoder = find_architecture(config).encoder;
  FolderWriter writer(folder_config(config));
  const std::optional<Tokenizer>& tokenizer = model.text.tokenizer;
  // A family's defaults for these are another model's tokens.
  writer.set("bos_token_id", tokenizer && tokenizer->bos() ? Json(*tokenizer->bos()) : Json());
  writer.set("eos_token_id", tokenizer && tokenizer->eos() ? Json(*tokenizer->eos()) : Json());
  writer.set("pad_token_id", nullptr);
  if (is_encoder) state_encoder(read_encoder_settings(stored, {}), config, writer);
  if (!tokenizer) return writer;
  Json settings = tokenizer_config(*stored.gguf());
  if (is_encoder) {
    settings.set("model_input_names", Json::Array{"input_ids", "token_type_ids", "attention_mask"});
    settings.set("model_max_length", config.size("max_position_embeddings"));
  } else {
    writer.add("generation_config.json", generation_config(model.text).dump(true) + "\n");
  }
  writer.add("tokenizer.json", tokenization::write_json(stored.gguf()->metadata()).dump());
  writer.add("tokenizer_config.json", settings.dump(true) + "\n");
  return writer;
}

}  // namespace treadle
