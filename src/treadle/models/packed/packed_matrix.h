// A matrix that a quantized checkpoint spreads over tensors of codes and scales, and the blocks that hold it in memory.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "treadle/models/checkpoint.h"
#include "treadle/nn/weights.h"

namespace treadle {

struct PackedMatrix {
  int64_t rows = 0;
  int64_t width = 0;
  /// What holds it without loss: a block format, or f32 where its rows are no whole blocks.
  DType dtype = DType::f32;
  /// Empty where the blocks have the matrix's own columns. Otherwise [layers, held width]: the column that each of
  /// theirs adds to. A stack of experts has a layer for each.
  std::vector<int32_t> columns;
  int64_t layers = 1;
  /// Writes the blocks of some rows, and lets the file's pages go.
  std::function<void(RowRange rows, std::byte* target)> write;

  int64_t held_width() const { return columns.empty() ? width : std::ssize(columns) / layers; }
  /// Host data [rows, held width].
  Tensor blocks(RowRange range) const;
};

struct PackedRows {
  std::shared_ptr<const PackedMatrix> matrix;
  RowRange rows;
};

/// Parts of one dtype, height and width, one above the other.
PackedMatrix stack_rows(const std::vector<PackedRows>& parts);

/// A tensor with the name, shape, format and file of `label`. It reads as the matrix's blocks, or in f32 where those
/// have other columns.
StoredTensor stored_matrix(TensorEntry label, PackedMatrix matrix);

/// The matrix of some runs of a packed tensor's rows, which count through all dimensions but the last.
StoredTensor packed_rows(const StoredTensor& stored, const std::vector<RowRange>& runs);

}  // namespace treadle
