#pragma once

#include <filesystem>

#include "treadle/io/tensor_file.h"

namespace treadle {

/// A safetensors checkpoint. Opening it maps the files and checks their headers, and reads no weights.
class SafetensorsFile : public TensorFile {
 public:
  /// `path` is one of:
  /// - a .safetensors file; one shard (`NAME-00001-of-00002.safetensors`) opens all that the index beside it lists
  /// - a .safetensors.index.json file
  /// - a folder with model.safetensors, model.safetensors.index.json, or else a single file of either kind
  explicit SafetensorsFile(const std::filesystem::path& path);
};

}  // namespace treadle
