#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "treadle/io/safetensors_writer.h"
#include "treadle/models/published.h"
#include "treadle/models/side_files.h"

namespace treadle {

/// Writes Hugging Face folders for one model. Of a multimodal model it writes the text model alone.
class FolderWriter {
 public:
  /// Takes a whole config.json, and those of `files` that hold a tokenizer, a template, stop tokens or an encoder's
  /// settings. The configuration loses what it says of quantization.
  FolderWriter(const ModelConfig& config, const SideFiles& files);
  explicit FolderWriter(Json config) : config_(std::move(config)) {}

  /// Each sets a field of the configuration that is written.
  void set(std::string_view key, Json value) { config_.set(key, std::move(value)); }
  void state_dtype(DType dtype);
  /// A config.json stands in place of the configuration.
  void add(const std::string& name, std::string contents) { files_[name] = std::move(contents); }

  /// All but the tensors.
  SideFiles::Contents files() const;

  /// Refuses a folder with a file that `write` would leave, and that would be read as this model's.
  void check(const std::filesystem::path& folder) const;
  void write(const std::filesystem::path& folder, const std::vector<OutgoingTensor>& tensors) const;
  /// `plan` has the names that the model asks for, and is written in f32.
  void write(const std::filesystem::path& folder, const ModelConfig& model, TensorPlan plan) const;

 private:
  Json config_;
  SideFiles::Contents files_;
};

}  // namespace treadle
