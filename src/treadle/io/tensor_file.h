#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/core/tensor.h"

namespace treadle {

/// A tensor as a checkpoint stores it, in a format that Treadle may or may not read.
struct TensorEntry {
  std::string name;
  Shape shape;         // row-major: a weight is [out, in]
  std::string format;  // in lower case, and `name(DType)` where there is one: "bf16", "q4_k", "iq2_xs", "i64"
  int64_t bytes = 0;
  std::filesystem::path file;  // the shard or part that holds it
  Tensor data;                 // host data over the mapped file; undefined where the format is no DType

  /// `data`, or an error that names the file, the tensor and its format.
  const Tensor& tensor() const;
};

/// The named tensors of a checkpoint. Each tensor keeps its file mapped, so it may outlive this.
class TensorFile {
 public:
  /// The file that describes the whole: the only one, the first part, or the index.
  const std::filesystem::path& path() const { return path_; }
  /// In the order of their files, and of their headers.
  const std::vector<TensorEntry>& tensors() const { return tensors_; }
  /// Null where there is none.
  const TensorEntry* find(std::string_view name) const;

 protected:
  explicit TensorFile(std::filesystem::path path);

  void set_path(const std::filesystem::path& path) { path_ = path; }
  /// A repeated name is an error.
  void add(TensorEntry entry);

 private:
  std::filesystem::path path_;
  std::vector<TensorEntry> tensors_;
  std::map<std::string, size_t, std::less<>> places_;
};

}  // namespace treadle
