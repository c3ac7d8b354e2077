#include "treadle/models/saving/folder_writer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "treadle/base/folders.h"
#include "treadle/base/format.h"
#include "treadle/models/architecture.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/saving/staged_folder.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

constexpr auto text_file_names = std::to_array<std::string_view>(
    {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "tokenizer.model",
     "vocab.json", "merges.txt", "chat_template.jinja", "chat_template.json", "generation_config.json", "vocab.txt",
     "sentencepiece.bpe.model", "modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"});

Json text_configuration(const ModelConfig& config) {
  const Json& whole = config.fields();
  if (whole.find("text_config") == nullptr) return whole;
  const ModelConfig text = text_model_config(config);
  Json fields = text.fields();
  fields.set("model_type", find_architecture(text).name);
  constexpr std::string_view task = "ForConditionalGeneration";
  const Json* classes = whole.find("architectures");
  if (classes != nullptr && classes->is_array() && classes->array().size() == 1 && classes->array()[0].is_string()) {
    const std::string& name = classes->array()[0].string();
    if (name.ends_with(task))
      fields.set("architectures", Json::Array{name.substr(0, name.rfind(task)) + "ForCausalLM"});
  }
  return fields;
}

/// With transformers' spelling of the numbers that JSON lacks.
Json spelled(const Json& value) {
  if (value.is_number() && !std::isfinite(value.number())) {
    return Json::Object{{"__float__", std::isnan(value.number()) ? "NaN"
                                      : value.number() > 0       ? "Infinity"
                                                                 : "-Infinity"}};
  }
  if (value.is_array()) {
    Json::Array items;
    for (const Json& item : value.array()) items.push_back(spelled(item));
    return items;
  }
  if (!value.is_object()) return value;
  Json::Object members;
  for (const auto& [key, member] : value.object()) members.emplace_back(key, spelled(member));
  return members;
}

}  // namespace

FolderWriter::FolderWriter(const ModelConfig& config, const SideFiles& files) {
  Json::Object members = text_configuration(config).object();
  std::erase_if(members, [](const auto& member) { return member.first.starts_with("quantization"); });
  config_ = std::move(members);
  for (const std::string_view name : text_file_names) {
    if (files.has(name)) files_.emplace(name, files.read(name));
  }
}

void FolderWriter::state_dtype(DType dtype) {
  const char* spelling = dtype == DType::f32 ? "float32" : dtype == DType::f16 ? "float16" : "bfloat16";
  set("dtype", spelling);
  if (config_.find("torch_dtype") != nullptr) set("torch_dtype", spelling);
}

SideFiles::Contents FolderWriter::files() const {
  SideFiles::Contents all = files_;
  all.try_emplace("config.json", spelled(config_).dump(true) + "\n");
  return all;
}

void FolderWriter::check(const fs::path& folder) const {
  std::vector<std::string_view> names = {"model.safetensors.index.json", "adapter_config.json"};
  names.insert(names.end(), text_file_names.begin(), text_file_names.end());
  for (const std::string_view name : names) {
    if (files_.contains(name) || !is_there(folder / name)) continue;
    fail(ErrorKind::invalid_argument, "{} is another model's, but would be read with this one. Save to another folder.",
         (folder / name).string());
  }
}

void FolderWriter::write(const fs::path& folder, const std::vector<OutgoingTensor>& tensors) const {
  check(folder);
  SideFiles::Contents others = files();
  const auto config = others.extract("config.json");
  StagedFolder staged(folder);
  staged.add(unfinished_mark);
  write_safetensors(staged.add("model.safetensors"), tensors, {{"format", "pt"}});
  for (const auto& [name, contents] : others) staged.add(name).write(contents);
  staged.add("config.json").write(config.mapped());  // last, since it makes the folder a model
  staged.commit();
  std::error_code ignored;  // beside config.json the mark means nothing
  fs::remove(folder / unfinished_mark, ignored);
}

void FolderWriter::write(const fs::path& folder, const ModelConfig& model, TensorPlan plan) const {
  std::vector<OutgoingTensor> tensors;
  for (const auto& [name, planned] : published_tensors(model, std::move(plan))) {
    tensors.push_back({.name = name, .spec = {planned.shape, DType::f32}, .fetch = [own = planned] {
                         return host_floats(own.shape, own.values());
                       }});
  }
  write(folder, tensors);
}

}  // namespace treadle
