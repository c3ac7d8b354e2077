// The .apr container, version 2: JSON metadata and named tensors under two checksums.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "treadle/base/json.h"
#include "treadle/io/tensor_file.h"

namespace treadle {

/// Opening it maps the file and verifies both checksums, which reads all of it once.
class AprFile : public TensorFile {
 public:
  explicit AprFile(const std::filesystem::path& path);

  /// An object.
  const Json& metadata() const { return metadata_; }

 private:
  Json metadata_;
};

/// Writes atomically. `metadata` is an object. Each tensor is contiguous, on the host or on any device, and f32, f16,
/// bf16, q4_k, q6_k, f64, i32 or i64; other programs read only the first five.
void write_apr(const std::filesystem::path& path, const Json& metadata, const std::map<std::string, Tensor>& tensors);

}  // namespace treadle
