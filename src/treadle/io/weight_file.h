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

  const std::filesystem::path& path() const { return path_; }
  std::string_view bytes() const { return {reinterpret_cast<const char*>(buffer_->data()), buffer_->size()}; }

  /// Throws unless the file reaches as far as `offset + size`, where `what` ends.
  void require_bytes(std::string_view what, uint64_t offset, uint64_t size) const;

  /// The number of values in a tensor, or an error that names it.
  int64_t count_values(const TensorEntry& entry) const;

  /// Checks that the tensors lie apart and within the file, and gives each its data.
  std::vector<TensorEntry> place(std::vector<DeclaredTensor> tensors, uint64_t data_start) const;

  /// Lets go of the resident pages of a header that has been read.
  void release_header(uint64_t size) const { buffer_->release(0, size); }

 private:
  std::filesystem::path path_;
  std::shared_ptr<HostBuffer> buffer_;
};

/// Refuses the things that are saved in place of a file by mistake: nothing, a Git LFS pointer, a web page.
void reject_placeholder(std::string_view bytes, const std::filesystem::path& path);

/// Like Json::parse, but with a bound on the number of values, and a key repeated in the outer object is an error.
Json parse_bounded_json(std::string_view text, std::string_view source);

}  // namespace treadle::io
