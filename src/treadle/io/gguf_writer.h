#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "treadle/base/json.h"
#include "treadle/io/safetensors_writer.h"

namespace treadle {

namespace io {
class WeightFile;
}

/// The keys and values of a GGUF file that is to be written, in the order of setting.
class GgufMetadata {
 public:
  /// Those of a file, each with its own type, but for the keys that say how that file is split or aligned.
  static GgufMetadata of_file(const std::filesystem::path& path);
  /// The same from what `header` gave. Errors name `source`.
  static GgufMetadata of_header(std::string_view header, const std::filesystem::path& source);

  /// With the types that llama.cpp expects: an integer is u32, one in a list i32 (u8 in a `precompiled_charsmap`), and
  /// any other number f32.
  void set(std::string_view key, const Json& value);
  void erase_starting_with(std::string_view prefix);

  /// Each value as the file holds it, after its type.
  const std::vector<std::pair<std::string, std::string>>& encoded() const { return encoded_; }
  /// As `GgufFile::metadata` has them.
  Json decoded(const std::filesystem::path& source) const;
  /// The start of a GGUF file with that many tensors. With none, it is a whole file.
  std::string header(uint64_t tensors = 0) const;

 private:
  static GgufMetadata of(const io::WeightFile& file);

  std::vector<std::pair<std::string, std::string>> encoded_;
};

/// Writes a whole file of version 3, which the caller commits, and returns its size. It holds one tensor at a time.
int64_t write_gguf(AtomicFile& file, const GgufMetadata& metadata, const std::vector<OutgoingTensor>& tensors);

}  // namespace treadle
