// A model's files, opened. They have GGUF's layout or Hugging Face's, and an .apr file has one of the two inside it.
#pragma once

#include <optional>

#include "treadle/io/gguf.h"
#include "treadle/io/gguf_writer.h"
#include "treadle/models/location.h"
#include "treadle/models/side_files.h"
#include "treadle/text/text_config.h"

namespace treadle {

class StoredModel {
 public:
  /// With `HubFiles::text` it may have no tensors.
  StoredModel(const Location& location, HubFiles parts, const Reporter& reporter);

  /// Exactly one of the two is null.
  const GgufFile* gguf() const { return gguf_ ? &*gguf_ : nullptr; }
  const SideFiles* side_files() const { return side_files_ ? &*side_files_ : nullptr; }

  /// Under the names that they are stored with. For Hugging Face's layout.
  TensorFile tensors() const;
  /// With the type of each value. For GGUF's layout.
  GgufMetadata gguf_metadata() const;

  Checkpoint checkpoint() const;
  TextConfig text(const Reporter& reporter) const;

 private:
  std::filesystem::path path_;
  std::optional<GgufFile> gguf_;
  std::optional<SideFiles> side_files_;
  // What an .apr file has in place of files.
  std::optional<GgufMetadata> inner_metadata_;
  std::optional<TensorFile> inner_tensors_;
};

}  // namespace treadle
