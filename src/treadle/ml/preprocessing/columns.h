// What the transformers of single columns share.
#pragma once

#include <algorithm>
#include <cmath>

#include "treadle/ml/chunks.h"
#include "treadle/ml/matrix.h"

namespace treadle::ml {

/// Calls `work(column, values)` with each column's values that are not missing.
inline void for_columns(const Matrix& x, ThreadPool& pool,
                        const std::function<void(int64_t column, std::vector<double>& values)>& work) {
  constexpr int64_t together = 4;  // neighbours share a cache line, so they are gathered in one pass
  for_chunks(pool, x.columns(), together, [&](int64_t begin, int64_t end) {
    std::vector<std::vector<double>> columns(end - begin);
    for (std::vector<double>& values : columns) values.reserve(x.rows());
    for (int64_t row = 0; row < x.rows(); ++row) {
      for (int64_t column = begin; column < end; ++column) {
        if (const double value = x.at(row, column); !std::isnan(value)) columns[column - begin].push_back(value);
      }
    }
    for (int64_t column = begin; column < end; ++column) work(column, columns[column - begin]);
  });
}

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
