#include "treadle/ops/shape/diagonal.h"

#include <algorithm>

#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/shape/arrange.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

using Comparison = Tensor (*)(const Operand&, const Operand&);

/// boolean [rows, columns]: how each place's column compares with that of the diagonal in its row.
Tensor mask(Comparison compare, int64_t rows, int64_t columns, int64_t offset, Backend& backend) {
  const Tensor row_numbers = arange(rows, backend).unsqueeze(1);
  const Tensor column_numbers = arange(columns, backend);
  return compare(column_numbers, row_numbers + static_cast<double>(std::clamp(offset, -rows, columns)));
}

Tensor masked(Comparison compare, const Tensor& x, int64_t offset) {
  return where(mask(compare, x.size(-2), x.size(-1), offset, x.backend()), x, scalar(0, x.dtype(), x.backend()));
}

}  // namespace

Tensor eye(int64_t rows, int64_t columns, DType dtype, Backend& backend, int64_t offset) {
  return cast(mask(equal, rows, columns, offset, backend), dtype);
}

Tensor diagonal(const Tensor& x, int64_t offset) {
  offset = std::clamp(offset, -x.size(-2), x.size(-1));
  const int64_t row = std::max<int64_t>(-offset, 0);
  const int64_t column = std::max<int64_t>(offset, 0);
  Shape shape(x.shape().begin(), x.shape().end() - 1);
  Shape strides(x.strides().begin(), x.strides().end() - 1);
  const int64_t first = row * strides.back() + column * x.strides().back();
  shape.back() = std::min(x.size(-2) - row, x.size(-1) - column);
  strides.back() += x.strides().back();
  if (element_count(shape) == 0) return Tensor::zeros({shape, x.dtype()}, x.backend());
  return x.as_strided(shape, strides, first);
}

Tensor diagonal_matrix(const Tensor& x) {
  Shape shape = x.shape();
  shape.push_back(x.size(-1));
  return masked(equal, x.unsqueeze(-1).broadcast_to(shape), 0);
}

Tensor trace(const Tensor& x) { return squeeze(sum(diagonal(x)), -1); }

Tensor lower_triangle(const Tensor& x, int64_t offset) { return masked(less_equal, x, offset); }
Tensor upper_triangle(const Tensor& x, int64_t offset) { return masked(greater_equal, x, offset); }

}  // namespace treadle
