#include "treadle/models/packed/packed_tensors.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/models/packed/packed_module.h"

namespace treadle {
namespace {

constexpr std::string_view section_name = "quantization_config";
constexpr std::string_view advice =
    "It reads awq, gptq, bitsandbytes' NF4, fp8 and compressed-tensors. Use one of those, the unquantized "
    "checkpoint with --quantize, or a GGUF file.";

std::optional<PackingScheme> find_scheme(const ModelConfig& config, std::string_view own) {
  for (const char* key : {"quantization", "compression_config"}) {
    if (config.has(key) && !(config.fields().at(key).find("quant_method") != nullptr &&
                             config.fields().at(key).at("quant_method") == Json(own))) {
      config.refuse(key, advice);
    }
  }
  if (!config.has(section_name)) return std::nullopt;
  const ModelConfig settings = config.section(section_name);
  if (!settings.has("quant_method")) config.refuse(section_name, advice);
  const std::string method = lower_case(settings.text("quant_method"));
  if (!own.empty() && method == own) return std::nullopt;
  if (method == "awq") return awq_scheme(settings);
  if (method == "gptq") return gptq_scheme(settings);
  if (method == "bitsandbytes") return bitsandbytes_scheme(settings);
  if (method == "fp8") return fp8_scheme(settings);
  if (method == "compressed-tensors") return compressed_tensors_scheme(settings);
  settings.refuse("quant_method", advice);
}

bool ends_with_any(const std::string& name, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view ending) { return name.ends_with(ending); });
}

/// A multimodal model's towers are not loaded, and may have shapes that no scheme here takes.
bool is_of_tower(const std::string& name) {
  const std::string inner = without_prefixes(name);
  return inner.starts_with("vis") || inner.starts_with("audio");
}

/// Scales for activations and the cache, which stay in floats here; and the bias of zeros that AutoGPTQ once gave
/// every layer.
bool is_spare(const TensorFile& file, const TensorEntry& entry) {
  if (ends_with_any(entry.name, {".input_scale", ".activation_scale", ".output_scale", ".q_scale", ".k_scale",
                                 ".v_scale", ".kv_scale", ".prob_scale"})) {
    return true;
  }
  if (!entry.name.ends_with(".bias") || !entry.data.defined()) return false;
  const std::span bytes(entry.data.host_data(), entry.bytes);
  return file.find(entry.name.substr(0, entry.name.size() - 4) + "qweight") != nullptr &&
         std::ranges::count(bytes, std::byte{}) == entry.bytes;
}

/// Leaving such a tensor unused would give wrong answers.
void refuse_stray(const TensorEntry& entry, const ModelConfig& config, bool has_scheme) {
  if (is_of_tower(entry.name) ||
      !ends_with_any(entry.name, {".qweight", ".scales", ".weight_packed", ".weight_scale", ".weight_scale_inv",
                                  ".weight_zero_point", ".absmax", ".SCB"})) {
    return;
  }
  fail(ErrorKind::unsupported, "{}: tensor {} belongs to a quantized weight, but {}.", entry.file.string(), entry.name,
       has_scheme ? formatted("not as the quantization_config of {} describes them", config.source())
                  : formatted("{} has no quantization_config. If the folder has a quantize_config.json, copy it into "
                              "that field, with its quant_method",
                              config.source()));
}

void check_embedding(const StoredTensor& stored) {
  const std::string& name = stored.entry.name;
  if (stored.entry.shape.size() != 2 || stored.entry.format == "nf4" || stored.entry.format == "fp8" ||
      !ends_with_any(name, {"embed_tokens.weight", "embeddings.weight", "wte.weight"})) {
    return;
  }
  fail(ErrorKind::unsupported, "{}: the embedding {} is in {}, which Treadle reads only for linear layers.",
       stored.entry.file.string(), name, stored.entry.format);
}

}  // namespace

std::vector<StoredTensor> gather_packed_tensors(const TensorFile& file, const ModelConfig& config,
                                                std::string_view own) {
  const std::optional<PackingScheme> scheme = find_scheme(config, own);
  std::set<std::string> taken;
  std::map<std::string, StoredTensor> weights;  // by the tensor that marks each
  for (const TensorEntry& entry : file.tensors()) {
    const size_t stem = scheme && !is_of_tower(entry.name) ? scheme->stem_of(entry) : 0;
    if (stem == 0) continue;
    PackedModule module(file, entry.name.substr(0, stem), taken);
    check_embedding(weights[entry.name] = scheme->read(module));
  }
  if (scheme && weights.empty()) {
    config.section(section_name)
        .reject("quant_method", formatted("{} stores no weight that way. If its weights are floats, remove the {}",
                                          file.path().string(), section_name));
  }
  std::vector<StoredTensor> tensors;
  for (const TensorEntry& entry : file.tensors()) {
    if (const auto weight = weights.find(entry.name); weight != weights.end()) {
      tensors.push_back(std::move(weight->second));
    } else if (!taken.contains(entry.name)) {
      refuse_stray(entry, config, scheme.has_value());
      tensors.push_back({.entry = entry, .is_spare = scheme && is_spare(file, entry)});
    }
  }
  return tensors;
}

void refuse_packed_tensors(const Checkpoint& checkpoint, bool holds_blocks) {
  for (const auto& [name, stored] : checkpoint.tensors) {
    if (!stored.packed) continue;
    const DType dtype = stored.entry.tensor().dtype();
    if (holds_blocks && (dtype == DType::q4_0 || dtype == DType::q8_0)) continue;
    fail(ErrorKind::unsupported,
         "Tensor {} is in {}, which the output cannot hold. Choose a format with --quantize: f32 loses nothing{}.",
         stored.entry.name, stored.entry.format, holds_blocks ? ", and q8_0 very little" : ", and f16 very little");
  }
}

}  // namespace treadle
