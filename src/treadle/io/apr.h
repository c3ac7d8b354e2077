// The .apr container, version 2: JSON metadata and named tensors under two checksums.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "treadle/base/json.h"
#include "treadle/io/safetensors_writer.h"
#include "treadle/io/tensor_file.h"

namespace treadle {

/// Opening it maps the file and verifies both checksums, which reads all of it once.
class AprFile : public TensorFile {
 public:
  /// `header` leaves the footer's checksum unverified. It is for telling what a file holds, before opening it.
  enum class Verify { header, all };

  explicit AprFile(const std::filesystem::path& path, Verify verify = Verify::all);

  /// An entry's data. The formats that only .apr has are no `DType`, and are decoded without loss: APR-Q4 to q4_0 where
  /// a matrix's rows are whole blocks, and the rest to f32.
  Tensor values(const TensorEntry& entry) const;

  /// An object.
  const Json& metadata() const { return metadata_; }

 private:
  Json metadata_;
  std::map<std::string, Tensor> encoded_;  // the bytes of those entries
};

/// Writes atomically. `metadata` is an object. Each tensor is contiguous, on the host or on any device, and f32, f16,
/// bf16, q4_0 (as APR-Q4), q4_k, q6_k, f64, i32 or i64; other programs read only the first six.
void write_apr(const std::filesystem::path& path, const Json& metadata, const std::map<std::string, Tensor>& tensors);
/// The same, holding one tensor at a time. Returns the size of the file, which the caller commits.
int64_t write_apr(AtomicFile& file, const Json& metadata, std::vector<OutgoingTensor> tensors);

}  // namespace treadle
