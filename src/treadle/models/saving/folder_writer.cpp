#include "treadle/models/saving/folder_writer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/io/safetensors_writer.h"
#include "treadle/models/architecture.h"
#include "treadle/models/location.h"
#include "treadle/models/saving/staged_folder.h"
#include "treadle/quant/codec.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

constexpr auto text_file_names = std::to_array<std::string_view>(
    {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "tokenizer.model",
     "vocab.json", "merges.txt", "chat_template.jinja", "chat_template.json", "generation_config.json"});

Json text_configuration(const fs::path& file) {
  Json whole = Json::read(file);
  if (whole.find("text_config") == nullptr) return whole;
  const ModelConfig text = read_model_config(file);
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

Json written_configuration(const Json& original, std::optional<DType> dtype) {
  Json::Object members = original.object();
  std::erase_if(members, [](const auto& member) { return member.first.starts_with("quantization"); });
  Json config = std::move(members);
  if (dtype) {
    const char* spelling = dtype == DType::f32 ? "float32" : dtype == DType::f16 ? "float16" : "bfloat16";
    config.set("dtype", spelling);
    if (config.find("torch_dtype") != nullptr) config.set("torch_dtype", spelling);
  }
  return spelled(config);
}

Tensor encoded(const std::string& name, const PlannedTensor& planned) {
  constexpr float past_f16 = 65520;
  const std::vector<float> values = planned.values();
  if (planned.dtype == DType::f16 && std::ranges::any_of(values, [](float x) { return std::abs(x) >= past_f16; })) {
    fail(ErrorKind::numeric, "Tensor {} has a value that is too large for f16. Use --quantize bf16.", name);
  }
  Tensor tensor = Tensor::on_host({planned.shape, planned.dtype});
  quant::encode(planned.dtype, values, tensor.host_data());
  return tensor;
}

}  // namespace

FolderWriter::FolderWriter(const fs::path& config_file, const fs::path& text_folder)
    : config_(text_configuration(config_file)) {
  for (const std::string_view name : text_file_names) {
    if (is_there(text_folder / name)) text_files_.emplace(name, read_file(text_folder / name));
  }
}

void FolderWriter::check(const fs::path& folder) const {
  std::vector<std::string_view> names = {"model.safetensors.index.json", "adapter_config.json"};
  names.insert(names.end(), text_file_names.begin(), text_file_names.end());
  for (const std::string_view name : names) {
    if (text_files_.contains(name) || !is_there(folder / name)) continue;
    fail(ErrorKind::invalid_argument, "{} is another model's, but would be read with this one. Save to another folder.",
         (folder / name).string());
  }
}

int64_t FolderWriter::write(const fs::path& folder, const ModelConfig& model, TensorPlan plan,
                            std::optional<DType> dtype) const {
  check(folder);
  const Json config = written_configuration(config_, dtype);
  const TensorPlan published = published_tensors(model, std::move(plan));
  std::vector<OutgoingTensor> tensors;
  int64_t bytes = 0;
  for (const auto& named : published) {
    const PlannedTensor& planned = named.second;
    tensors.push_back({.name = named.first, .spec = {planned.shape, planned.dtype}, .fetch = [&named] {
                         return encoded(named.first, named.second);
                       }});
    bytes += byte_size(planned.dtype, element_count(planned.shape));
  }
  StagedFolder staged(folder);
  write_safetensors(staged.add("model.safetensors"), tensors, {{"format", "pt"}});
  for (const auto& [name, contents] : text_files_) staged.add(name).write(contents);
  staged.add("config.json").write(config.dump(true) + "\n");
  staged.commit();
  return bytes;
}

}  // namespace treadle
