// What the transformers of single columns share.
#pragma once

#include <algorithm>
#include <cmath>

#include "treadle/ml/chunks.h"
#include "treadle/ml/matrix.h"

namespace treadle::ml {

using ColumnWork = std::function<void(int64_t column, std::vector<double>& values)>;

/// Calls `work` with the values that are not missing, for some columns or for all.
void for_columns(const Matrix& x, std::span<const int64_t> columns, ThreadPool& pool, const ColumnWork& work);
void for_columns(const Matrix& x, ThreadPool& pool, const ColumnWork& work);

struct ColumnQuantiles {
  std::vector<double> values;  // 0 for a column without any
  std::vector<double> counts;  // of the values that are not missing
};

/// Exact, and nearly always from one pass that keeps only the values near each quantile.
ColumnQuantiles column_quantiles(const Matrix& x, double fraction, ThreadPool& pool);

/// [rows, width] in the dtype of `x`. `work(row, from, to)` fills one row of it, which starts as zeros.
template <class Work>
Tensor map_rows(const Matrix& x, int64_t width, ThreadPool& pool, const Work& work) {
  Tensor result = Tensor::on_host({{x.rows(), width}, x.dtype()});
  x.visit([&]<class T>(const T* from) {
    T* to = elements<T>(result);
    for_chunks(pool, x.rows(), 1024, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) work(row, from + row * x.columns(), to + row * width);
    });
  });
  return result;
}

}  // namespace treadle::ml
