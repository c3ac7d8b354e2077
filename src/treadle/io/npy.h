#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

#include "treadle/base/file.h"
#include "treadle/core/tensor.h"

namespace treadle {

/// The array in a NumPy file as row-major host data, in its own dtype. Ops take it after `to`.
Tensor read_npy(const std::filesystem::path& path);
/// A tensor of any plain dtype and any strides. The file appears only when it is whole.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

/// Streams a row-major f32 array into a NumPy file, which appears under its name at `commit`.
class NpyWriter {
 public:
  NpyWriter(const std::filesystem::path& path, const Shape& shape);

  /// Appends values: a row, several rows, or any other piece. More than the shape holds is an error.
  void write(std::span<const float> values);
  /// An error unless the array is full.
  void commit();

 private:
  std::filesystem::path path_;
  int64_t total_;
  int64_t written_ = 0;
  AtomicFile file_;
};

}  // namespace treadle
