#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "treadle/ml/matrix.h"

namespace treadle::ml {

struct ColumnEntry {
  double value;
  uint32_t row;
};

/// 0, 1, ... for the rows of `x`. More rows than a tree can number are an error.
std::vector<uint32_t> row_numbers(const Matrix& x);

/// A column's values in these rows, from low to high, without the missing ones.
std::vector<ColumnEntry> sorted_column(const Matrix& x, int64_t column, std::span<const uint32_t> rows);

/// Halfway, but at least `low` and below `high` even for neighbouring doubles.
inline double threshold_between(double low, double high) {
  const double middle = low / 2 + high / 2;
  return middle >= low && middle < high ? middle : low;
}

}  // namespace treadle::ml
