// GGUF's metadata and tensor names, translated to Hugging Face's.
#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/io/gguf.h"
#include "treadle/models/architecture.h"
#include "treadle/models/expert_tensors.h"
#include "treadle/models/gguf_names.h"
#include "treadle/quant/codec.h"

namespace treadle {
namespace {

Json read_rope_factors(const TensorEntry& entry) {
  const Tensor& tensor = entry.tensor();
  if (!is_float(tensor.dtype()) || tensor.count() > most_head_width) {
    fail(ErrorKind::invalid_data, "{}: {} is {}, but must hold a float for each pair of a head's values.",
         entry.file.string(), entry.name, to_string(tensor));
  }
  std::vector<float> factors(tensor.count());
  quant::decode(tensor.dtype(), tensor.host_data(), factors);
  return Json::array_of(std::vector<double>(factors.begin(), factors.end()));
}

/// GGUF's scaling is linear unless it is named, and a factor of 0 or 1 is none.
void settle_rope_type(Json& rope, const ModelConfig& stored, const std::string& prefix) {
  const double factor = stored.number(prefix + "rope.scaling.factor", stored.number(prefix + "rope.scale_linear", 0));
  const Json type = rope.find("rope_type") ? rope.at("rope_type") : "linear";
  if (type == "none" || (type == "linear" && (factor == 0 || factor == 1))) {
    rope.set("rope_type", "default");
  } else if (type == "linear") {
    rope.set("rope_type", type);
    rope.set("factor", factor);
  }
}

/// The metadata without the tokenizer's large lists.
ModelConfig stored_settings(const GgufFile& file) {
  Json::Object settings;
  for (const auto& member : file.metadata().object()) {
    if (!member.first.starts_with("tokenizer.")) settings.push_back(member);
  }
  return {std::move(settings), file.path().string()};
}

ModelConfig translate_config(const GgufFile& file, const ModelConfig& stored, const Architecture& architecture) {
  const std::string prefix = architecture.gguf.name + ".";
  const std::vector<Rename> renames = key_renames(architecture.gguf);
  Json fields = Json::Object{{"model_type", architecture.name}};
  Json rope = Json::Object{};
  ModelConfig::Spellings spellings;
  for (const auto& [key, field] : renames) {
    // A key that is absent becomes null, so that no default of the family stands in for it.
    const Json* found = stored.fields().find(prefix + key);
    if (found == nullptr && spellings.contains(field)) continue;  // the family has another key for it
    const Json value = found != nullptr ? *found : Json();
    if (field.starts_with(rope_path)) {
      rope.set(field.substr(rope_path.size()), value);
    } else {
      fields.set(field, value);
    }
    spellings[field] = prefix + key;
  }
  for (const auto& [key, neutral] :
       {std::pair{"rope.scaling.attn_factor", 1}, {"rope.scaling.yarn_log_multiplier", 0}}) {
    if (std::ranges::find(renames, key, &Rename::gguf) == renames.end()) stored.refuse_unless(prefix + key, neutral);
  }

  settle_rope_type(rope, stored, prefix);
  for (const auto& [tensor, field] : rope_lists()) {
    if (const TensorEntry* factors = file.find(tensor)) rope.set(field, read_rope_factors(*factors));
    spellings[std::string(rope_path) + field] = tensor;
  }
  if (rope.find("long_factor") != nullptr) rope.set("rope_type", "longrope");
  fields.set("rope_parameters", std::move(rope));

  const TensorEntry* embedding = file.find("token_embd.weight");
  if (!fields.find("vocab_size") && embedding != nullptr && !embedding->shape.empty()) {
    fields.set("vocab_size", embedding->shape[0]);
  }
  fields.set("tie_word_embeddings", file.find("output.weight") == nullptr);
  fields.set("attention_bias", file.find("blk.0.attn_q.bias") != nullptr);
  fields.set("mlp_bias", file.find("blk.0.ffn_up.bias") != nullptr);
  return {std::move(fields), stored.source(), std::move(spellings)};
}

}  // namespace

Checkpoint gguf_checkpoint(const GgufFile& file) {
  const ModelConfig stored = stored_settings(file);
  if (file.tensors().empty()) {
    fail(ErrorKind::invalid_data, "{} holds no weights. A vocabulary alone serves only to tokenize.", stored.source());
  }
  if (stored.has("adapter.type")) {
    fail(ErrorKind::invalid_argument, "{} is an adapter: name its model, and give it with --adapter.", stored.source());
  }
  const Architecture& architecture = find_gguf_architecture(stored);
  Checkpoint checkpoint = {.source = stored.source(), .config = translate_config(file, stored, architecture)};
  checkpoint.config.add_defaults(architecture.defaults);

  const std::vector<Rename> renames = tensor_renames(architecture.gguf);
  for (const TensorEntry& entry : file.tensors()) {
    if (std::ranges::find(rope_lists(), entry.name, &Rename::gguf) != rope_lists().end()) continue;
    checkpoint.add(name_from_gguf(entry.name, renames).value_or(entry.name), entry);
  }
  if (architecture.gguf.adapt) architecture.gguf.adapt(checkpoint);
  stack_experts(checkpoint);
  return checkpoint;
}

}  // namespace treadle
