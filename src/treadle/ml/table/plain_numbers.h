#pragma once

#include <span>

#include "treadle/io/table.h"

namespace treadle::ml {

inline constexpr size_t most_plain_numbers = 128;  // in one call

/// What some of the numbers may have. False means that none has.
struct PlainMarks {
  bool point = false;
  bool leading_zero = false;
};

/// A column's cells from `first_row` on, where they are finite numbers with at most a minus, a decimal point and an
/// exponent. Any other cell gives NaN.
PlainMarks read_plain_numbers(const Table& table, int64_t column, int64_t first_row, std::span<double> values);

}  // namespace treadle::ml
