#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "treadle/models/published.h"

namespace treadle {

/// Writes Hugging Face folders for one model. Of a multimodal model it writes the text model alone.
class FolderWriter {
 public:
  using TextFiles = std::map<std::string, std::string, std::less<>>;  // the contents, by name

  /// Reads the configuration, and the files of `text_folder` that hold a tokenizer, a template or stop tokens.
  FolderWriter(const std::filesystem::path& config_file, const std::filesystem::path& text_folder);
  FolderWriter(Json config, TextFiles files) : config_(std::move(config)), text_files_(std::move(files)) {}

  /// Sets a field of the configuration that is written.
  void set(std::string_view key, Json value) { config_.set(key, std::move(value)); }

  /// Refuses a folder with a file that `write` would leave, and that would be read as this model's.
  void check(const std::filesystem::path& folder) const;
  /// `plan` has the names that the model asks for. `dtype` is the one that the configuration will state, if another.
  /// Returns the bytes of the tensors.
  int64_t write(const std::filesystem::path& folder, const ModelConfig& model, TensorPlan plan,
                std::optional<DType> dtype) const;

 private:
  Json config_;
  TextFiles text_files_;
};

}  // namespace treadle
