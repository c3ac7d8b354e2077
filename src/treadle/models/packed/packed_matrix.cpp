#include "treadle/models/packed/packed_matrix.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "treadle/quant/codec.h"

namespace treadle {
namespace {

Tensor in_own_columns(const PackedMatrix& matrix) {
  const Tensor blocks = matrix.blocks({0, matrix.rows});
  if (matrix.columns.empty()) return blocks;
  const Tensor result = Tensor::on_host({{matrix.rows, matrix.width}, DType::f32});
  const int64_t held = matrix.held_width();
  std::vector<float> values(held);
  for (int64_t row = 0; row < matrix.rows; ++row) {
    quant::decode(matrix.dtype, blocks.host_data() + byte_size(matrix.dtype, row * held), values);
    const int32_t* columns = &matrix.columns[row / (matrix.rows / matrix.layers) * held];
    float* sums = reinterpret_cast<float*>(result.host_data()) + row * matrix.width;
    std::fill_n(sums, matrix.width, 0.0F);
    for (int64_t i = 0; i < held; ++i) sums[columns[i]] += values[i];
  }
  return result;
}

}  // namespace

Tensor PackedMatrix::blocks(RowRange range) const {
  Tensor tensor = Tensor::on_host({{range.end - range.begin, held_width()}, dtype});
  write(range, tensor.host_data());
  return tensor;
}

PackedMatrix stack_rows(const std::vector<PackedRows>& parts) {
  const PackedMatrix& first = *parts[0].matrix;
  const int64_t height = parts[0].rows.end - parts[0].rows.begin;
  PackedMatrix stack = {.rows = height * std::ssize(parts), .width = first.width, .dtype = first.dtype};
  if (std::ranges::any_of(parts, [](const PackedRows& part) { return !part.matrix->columns.empty(); })) {
    std::vector<int32_t> unmoved(first.width);
    std::iota(unmoved.begin(), unmoved.end(), 0);
    for (const PackedRows& part : parts) {
      const std::vector<int32_t>& own = part.matrix->columns.empty() ? unmoved : part.matrix->columns;
      stack.columns.insert(stack.columns.end(), own.begin(), own.end());
    }
    stack.layers = std::ssize(parts);
  }
  stack.write = [parts, height, row_bytes = byte_size(first.dtype, first.held_width())](RowRange rows,
                                                                                        std::byte* target) {
    for (int64_t row = rows.begin; row < rows.end;) {
      const PackedRows& part = parts[row / height];
      const int64_t count = std::min(height - row % height, rows.end - row);
      const int64_t begin = part.rows.begin + row % height;
      part.matrix->write({begin, begin + count}, target + (row - rows.begin) * row_bytes);
      row += count;
    }
  };
  return stack;
}

StoredTensor stored_matrix(TensorEntry label, PackedMatrix matrix) {
  label.data = Tensor::on_host({{0}, matrix.columns.empty() ? matrix.dtype : DType::f32});  // it tells the dtype alone
  const auto packed = std::make_shared<const PackedMatrix>(std::move(matrix));
  const auto restore = [packed, shape = label.shape](const Tensor&) { return in_own_columns(*packed).reshape(shape); };
  return {.entry = std::move(label), .restore = restore, .packed = packed};
}

StoredTensor packed_rows(const StoredTensor& stored, const std::vector<RowRange>& runs) {
  std::vector<PackedRows> parts;
  parts.reserve(runs.size());
  for (const RowRange& rows : runs) parts.push_back({stored.packed, rows});
  PackedMatrix matrix = stack_rows(parts);
  TensorEntry label = stored.entry;
  label.shape = {matrix.rows, matrix.width};
  label.bytes = label.bytes / stored.packed->rows * matrix.rows;
  return stored_matrix(std::move(label), std::move(matrix));
}

}  // namespace treadle
