// What the readers of GGUF and safetensors share: the checks on a file, and on where its tensors lie.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include "treadle/base/json.h"
#include "treadle/io/tensor_file.h"

namespace treadle::io {

/// A tensor as a header describes it. Its entry has no data yet.
struct DeclaredTensor {
  TensorEntry entry;
  uint64_t offset = 0;  // from the start of the file's data section
};

class WeightFile {
 public:
  /// Maps the file, and refuses one that is empty, a Git LFS pointer, a web page or a PyTorch archive.
  explicit WeightFile(std::filesystem::path path);
  /// A copy of bytes that lie inside the file at `path`.
  WeightFile(std::filesystem::path path, std::string_view bytes);

  const std::filesystem::path& path() const { return path_; }
  std::string_view bytes() const { return {reinterpret_cast<const char*>(buffer_->data()), buffer_->size()}; }

  /// Throws unless the file reaches as far as `offset + size`, where `what` ends.
  void require_bytes(std::string_view what, uint64_t offset, uint64_t size) const;

  /// The number of values in a tensor, or an error that names it.
  int64_t count_values(const TensorEntry& entry) const;

  /// Checks that the tensors lie apart and within the file, and gives each its data.
  std::vector<TensorEntry> place(std::vector<DeclaredTensor> tensors, uint64_t data_start) const;

  /// A range of the file as u8, which keeps it mapped.
  Tensor view(uint64_t offset, int64_t size) const { return Tensor::on_host({{size}, DType::u8}, buffer_, offset); }

  /// Lets go of the resident pages of a range that has been read.
  void release(uint64_t offset, uint64_t size) const { buffer_->release(offset, size); }

 private:
  std::filesystem::path path_;
  std::shared_ptr<HostBuffer> buffer_;
};

/// Refuses the things that are saved in place of a file by mistake: nothing, a Git LFS pointer, a web page.
void reject_placeholder(std::string_view bytes, const std::filesystem::path& path);

/// Like `parse_json`, but a key repeated in the outer object is an error.
Json parse_bounded_json(std::string_view text, std::string_view source, int64_t max_json_values = 1 << 20);

}  // namespace treadle::io
