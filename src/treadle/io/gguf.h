#pragma once

#include <filesystem>

#include "treadle/base/json.h"
#include "treadle/io/tensor_file.h"

namespace treadle {

/// A GGUF file of version 2 or 3. Opening it maps the file and checks the header, and reads no weights.
class GgufFile : public TensorFile {
 public:
  /// Any part of a split file (`NAME-00002-of-00003.gguf`) opens all of them.
  explicit GgufFile(const std::filesystem::path& path);
  /// The same contents, from inside another container.
  GgufFile(const std::filesystem::path& path, Json metadata, std::vector<TensorEntry> tensors);

  /// An object with flat keys, such as "llama.block_count". Strings are the file's bytes, which may not be UTF-8.
  const Json& metadata() const { return metadata_; }

 private:
  Json metadata_;
};

}  // namespace treadle
