#pragma once

#include <span>
#include <vector>

#include "treadle/core/tensor.h"

namespace treadle {

/// Brings a step's output to the host a block at a time: each read waits for a GPU, and all the logits of a prompt
/// would take much memory.
class RowReader {
 public:
  /// f32 [rows, width]. It must outlive the reader.
  explicit RowReader(const Tensor& rows) : rows_(rows) {}

  int64_t width() const { return rows_.size(1); }
  /// [count, width], until the next call.
  std::span<const float> read(int64_t first, int64_t count);

 private:
  const Tensor& rows_;
  int64_t begin_ = 0;  // the rows in the block
  int64_t end_ = 0;
  std::vector<float> block_;
};

}  // namespace treadle
