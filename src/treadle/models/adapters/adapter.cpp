#include "treadle/models/adapters/adapter.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/folders.h"
#include "treadle/base/format.h"
#include "treadle/io/safetensors.h"
#include "treadle/io/safetensors_writer.h"
#include "treadle/models/adapters/lora_matrix.h"
#include "treadle/models/adapters/settings.h"
#include "treadle/models/checkpoint.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/saving/staged_folder.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view settings_file = "adapter_config.json";
constexpr std::string_view tensors_file = "adapter_model.safetensors";
constexpr std::string_view wrapper = "base_model.model.";
constexpr std::string_view down_ending = ".lora_A.weight";
constexpr std::string_view up_ending = ".lora_B.weight";

void require_files(const fs::path& folder) {
  if (!is_there(folder / settings_file)) {
    fail(ErrorKind::not_found, "{} is not found. An adapter is a folder with {} and {}, or a .gguf file.",
         (is_there(folder) ? folder / settings_file : folder).string(), settings_file, tensors_file);
  }
  if (!is_there(folder / tensors_file)) {
    fail(ErrorKind::not_found, "{} has no {}.{}", folder.string(), tensors_file,
         is_there(folder / "adapter_model.bin") ? " Treadle does not read adapter_model.bin: save it as safetensors."
                                                : "");
  }
}

std::string folder_name(const fs::path& folder) {
  const fs::path whole = fs::absolute(folder).lexically_normal();
  return (whole.has_filename() ? whole : whole.parent_path()).filename().string();
}

std::string module_key(std::string_view path) {
  for (const std::string_view prefix : {"backbone.", "bert.", "roberta."}) {
    if (path.starts_with(prefix)) path.remove_prefix(prefix.size());
  }
  return without_prefixes(path);
}

bool reads_no_text(std::string_view module) {
  return std::ranges::any_of(std::array{"vision_", "visual.", "audio_", "embed_vision", "embed_audio", "multi_modal_"},
                             [&](const char* part) { return module.starts_with(part); });
}

/// False for a tensor that belongs to the part of a multimodal model that sees or hears.
bool add_tensor(Adapter& adapter, const TensorEntry& entry) {
  std::string_view path = entry.name;
  if (path.starts_with(wrapper)) path.remove_prefix(wrapper.size());
  if (reads_no_text(module_key(path))) return false;
  const bool is_down = path.ends_with(down_ending);
  if (!is_down && !path.ends_with(up_ending)) {
    fail(ErrorKind::unsupported,
         "{} holds the tensor {:.200}, but Treadle implements only lora_A and lora_B of linear layers. Merge the "
         "adapter with PEFT instead.",
         entry.file.string(), entry.name);
  }
  path.remove_suffix(down_ending.size());
  Adapter::Module& module = adapter.modules[module_key(path)];
  Tensor& matrix = is_down ? module.term.down : module.term.up;
  if (matrix.defined()) {
    fail(ErrorKind::invalid_data, "{}: {:.200} and {:.200} are the same layer.", entry.file.string(), module.path,
         path);
  }
  module.path = path;
  matrix = read_lora_matrix(entry);
  return true;
}

void set_scale(Adapter::Module& module, const AdapterSettings& settings, const std::string& file) {
  LowRank& term = module.term;
  if (!term.down.defined() || !term.up.defined()) {
    fail(ErrorKind::invalid_data, "{} has no {} for {:.200}. The adapter is incomplete.", file,
         term.up.defined() ? "lora_A" : "lora_B", module.path);
  }
  const int64_t rank = settings.rank(module.path);
  if (term.down.size(0) != rank || term.up.size(1) != rank) {
    fail(ErrorKind::invalid_data, "{}: {:.200} has lora_A {} and lora_B {}, but {} gives it the rank {}.", file,
         module.path, to_string(term.down.shape()), to_string(term.up.shape()), settings_file, rank);
  }
  term.scale = settings.scale(module.path);
}

/// The values of a host matrix at those rows and columns; null is all of them.
Tensor gather(const Tensor& matrix, const std::vector<int64_t>* rows, const std::vector<int64_t>* columns) {
  const Shape shape = {rows ? std::ssize(*rows) : matrix.size(0), columns ? std::ssize(*columns) : matrix.size(1)};
  Tensor part = Tensor::on_host({shape});
  auto* target = reinterpret_cast<float*>(part.host_data());
  for (int64_t i = 0; i < shape[0]; ++i) {
    const float* row = reinterpret_cast<const float*>(matrix.host_data()) + (rows ? (*rows)[i] : i) * matrix.size(1);
    for (int64_t j = 0; j < shape[1]; ++j) *target++ = row[columns ? (*columns)[j] : j];
  }
  return part;
}

}  // namespace

Tensor read_lora_matrix(const TensorEntry& entry) {
  const Tensor& stored = entry.tensor();
  if (!(is_float(stored.dtype()) || is_quantized(stored.dtype())) || stored.rank() != 2 || stored.count() == 0) {
    fail(ErrorKind::invalid_data, "{}: tensor {} is {}, but a LoRA's is a matrix of floats.", entry.file.string(),
         entry.name, to_string(stored));
  }
  Tensor matrix = as_floats(stored);
  if (!std::ranges::all_of(matrix.read<float>(), [](float value) { return std::isfinite(value); })) {
    fail(ErrorKind::invalid_data, "{}: tensor {} has values that are not finite. Its training may have diverged.",
         entry.file.string(), entry.name);
  }
  return matrix;
}

Adapter Adapter::read(const fs::path& folder, const Reporter& reporter) {
  require_files(folder);
  Adapter adapter = {
      .name = folder_name(folder), .source = folder.string(), .settings = Json::read(folder / settings_file)};
  const AdapterSettings settings(adapter.settings, (folder / settings_file).string());
  const SafetensorsFile file(folder / tensors_file);
  int64_t left = 0;
  for (const TensorEntry& entry : file.tensors()) left += add_tensor(adapter, entry) ? 0 : 1;
  if (adapter.modules.empty())
    fail(ErrorKind::invalid_data, "{} adapts no layer of a text model.", file.path().string());
  if (left > 0) reporter.note(formatted("{}: leaving {} tensors that are for images or sound.", adapter.source, left));
  for (auto& [key, module] : adapter.modules) set_scale(module, settings, file.path().string());
  return adapter;
}

void Adapter::write(const fs::path& folder) const {
  std::vector<OutgoingTensor> tensors;
  for (const auto& [key, module] : modules) {
    tensors.push_back(OutgoingTensor::of(formatted("{}{}{}", wrapper, module.path, down_ending), module.term.down));
    tensors.push_back(OutgoingTensor::of(formatted("{}{}{}", wrapper, module.path, up_ending), module.term.up));
  }
  StagedFolder staged(folder);
  write_safetensors(staged.add(tensors_file), tensors, {{"format", "pt"}});
  staged.add(settings_file).write(settings.dump(true) + "\n");
  staged.commit();
}

LowRank Adapter::term_for(const PublishedLinear& linear) const {
  const auto found = modules.find(linear.module);
  if (found == modules.end()) {
    if (!lists_module(settings, linear.module)) return {};
    fail(ErrorKind::invalid_data,
         "The adapter {} has nothing for {}, which its target_modules include. It was made for another model{}.",
         source, linear.module, base_model_hint(settings));
  }
  const LowRank& whole = found->second.term;
  const Shape shape = {whole.up.size(0), whole.down.size(1)};
  const Shape expected = {linear.out, std::ssize(linear.columns)};
  if (shape != expected) {
    fail(ErrorKind::invalid_data,
         "The adapter {} has {} as {}, but this model's is {}. It was made for another model{}.", source, linear.module,
         to_string(shape), to_string(expected), base_model_hint(settings));
  }
  return {.down = gather(whole.down, nullptr, &linear.columns),
          .up = gather(whole.up, &linear.rows, nullptr),
          .scale = whole.scale};
}

}  // namespace treadle
