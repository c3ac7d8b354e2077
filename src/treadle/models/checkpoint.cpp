#include "treadle/models/checkpoint.h"

#include "treadle/base/file.h"
#include "treadle/base/format.h"
#include "treadle/io/safetensors.h"
#include "treadle/models/architecture.h"
#include "treadle/models/checkpoint_edits.h"
#include "treadle/models/expert_tensors.h"
#include "treadle/models/packed/packed_tensors.h"
#include "treadle/models/side_files.h"

namespace treadle {

std::string without_prefixes(std::string_view name) {
  for (const std::string_view prefix : {"model.", "language_model.", "text_model.", "model.", "transformer."}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return std::string(name);
}

void Checkpoint::add(const std::string& name, const TensorEntry& entry) {
  const auto [place, added] = tensors.try_emplace(name, StoredTensor{.entry = entry});
  if (!added) {
    fail(ErrorKind::invalid_data, "{}: the tensors {} and {} stand for the same weight.", source,
         place->second.entry.name, entry.name);
  }
}

ModelConfig read_model_config(const std::filesystem::path& file) {
  return text_model_config({Json::read(file), file.string()});
}

ModelConfig text_model_config(ModelConfig outer) {
  if (!outer.has("text_config")) return outer;
  ModelConfig text = outer.section("text_config");
  for (const char* key : {"model_type", "tie_word_embeddings", "quantization_config", "quantization", "eos_token_id"}) {
    if (outer.has(key) && !text.has(key)) text.set(key, outer.fields().at(key));
  }
  return text;
}

Checkpoint hugging_face_checkpoint(const std::filesystem::path& config_file, const std::filesystem::path& weights) {
  const SideFiles files(config_file.parent_path(), {{"config.json", read_file(config_file)}});
  return hugging_face_checkpoint(files, [&] { return SafetensorsFile(weights); });
}

Checkpoint hugging_face_checkpoint(const SideFiles& files, const std::function<TensorFile()>& open_tensors) {
  const ModelConfig whole(files.json("config.json"), files.label("config.json"));
  ModelConfig config = text_model_config(whole);
  const Architecture& architecture = find_architecture(config);
  config.add_defaults(architecture.defaults);

  const TensorFile file = open_tensors();
  Checkpoint checkpoint = {.source = file.path().string(), .config = std::move(config)};
  checkpoint.multimodal = whole.has("text_config");
  for (StoredTensor& stored : gather_packed_tensors(file, checkpoint.config, architecture.quantization)) {
    const std::string name = without_prefixes(stored.entry.name);
    put_tensor(checkpoint, name, std::move(stored));
  }
  if (architecture.adapt_safetensors) architecture.adapt_safetensors(checkpoint);
  stack_experts(checkpoint);
  return checkpoint;
}

}  // namespace treadle
