// A Hugging Face checkpoint's files besides its tensors, which lie in a folder or inside an .apr file.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "treadle/models/checkpoint.h"

namespace treadle {

class SideFiles {
 public:
  using Contents = std::map<std::string, std::string, std::less<>>;  // by name, such as "1_Pooling/config.json"

  SideFiles(std::filesystem::path folder) : path_(std::move(folder)) {}
  SideFiles(std::filesystem::path container, Contents contents)
      : path_(std::move(container)), contents_(std::move(contents)) {}

  const std::filesystem::path& path() const { return path_; }
  /// What messages call one of them.
  std::string label(std::string_view name) const { return (path_ / name).string(); }

  /// A broken link counts, so that reading it is an error and not a silent default.
  bool has(std::string_view name) const;
  std::string read(std::string_view name) const;
  Json json(std::string_view name) const;
  /// Empty where the file is absent.
  ModelConfig settings(std::string_view name) const;

 private:
  std::filesystem::path path_;
  std::optional<Contents> contents_;
};

/// As in checkpoint.h, from a whole config.json that has been read.
ModelConfig text_model_config(ModelConfig outer);
/// The tensors are opened once the configuration has passed.
Checkpoint hugging_face_checkpoint(const SideFiles& files, const std::function<TensorFile()>& open_tensors);

}  // namespace treadle
