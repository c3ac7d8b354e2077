#include "treadle/io/table/header.h"

#include <algorithm>
#include <span>

#include "treadle/base/format.h"

namespace treadle::io {
namespace {

using Fields = std::vector<uint32_t>;

constexpr size_t sample_rows = 200;
constexpr size_t most_titles = 50;

/// The fields in which more than half of the first rows pass `test`.
Fields usual_fields(const Grid& grid, bool (*test)(std::string_view)) {
  const auto sample = std::span(grid.rows).first(std::min(grid.rows.size(), sample_rows));
  std::vector<size_t> counts;
  size_t voters = 0;
  const bool is_wide = std::ranges::count_if(sample, [&](const Grid::Row& row) { return grid.filled(row) > 1; }) > 1;
  for (const Grid::Row& row : sample) {
    if (is_wide && grid.filled(row) == 1) continue;  // titles could outvote a short table
    ++voters;
    counts.resize(std::max<size_t>(counts.size(), row.count));
    for (uint32_t field = 0; field < row.count; ++field) counts[field] += test(grid.text_of(row, field)) ? 1 : 0;
  }
  Fields fields;
  for (uint32_t field = 0; field < counts.size(); ++field) {
    if (2 * counts[field] > voters) fields.push_back(field);
  }
  return fields;
}

/// A title leaves most of the table's columns empty. A header may leave a few, such as that of row numbers.
bool is_title(const Grid& grid, const Grid::Row& row, const Fields& used) {
  const auto is_empty = [&](uint32_t field) { return grid.at(row, field).size == 0; };
  const int64_t empty = std::ranges::count_if(used, is_empty);
  if (empty == 0 || (empty == 1 && used.size() > 1 && is_empty(used[0]))) return false;
  return grid.filled(row) <= std::max<int64_t>(2, std::ssize(used) / 2);
}

bool holds_words(const Grid& grid, const Grid::Row& row, const Fields& fields) {
  return std::ranges::all_of(
      fields, [&](uint32_t field) { return grid.at(row, field).size > 0 && !looks_numeric(grid.text_of(row, field)); });
}

/// Names such as 0, 1, 2 or 2019, 2020, 2021.
bool counts_up(const Grid& grid, const Grid::Row& row, const Fields& fields) {
  const std::string first(grid.text_of(row, fields[0]));
  if (fields.size() < 3 || first.size() > 4 || first.find_first_not_of("0123456789") != std::string::npos) return false;
  int next = std::stoi(first);
  return std::ranges::all_of(fields,
                             [&](uint32_t field) { return grid.text_of(row, field) == std::to_string(next++); });
}

}  // namespace

size_t find_header(const Grid& grid) {
  const Fields used = usual_fields(grid, [](std::string_view text) { return !text.empty(); });
  const Fields numeric = usual_fields(grid, looks_numeric);
  const size_t end = std::min(grid.rows.size(), most_titles);
  size_t header = 0;
  while (header < end && is_title(grid, grid.rows[header], used)) ++header;
  if (header == end) header = 0;
  if (numeric.empty()) return header;

  // Lines such as "Region,North" can be as wide as a narrow table. An empty row then parts them from its header.
  const auto has_numbers = [&](const Grid::Row& row) {
    return std::ranges::all_of(numeric, [&](uint32_t field) { return looks_numeric(grid.text_of(row, field)); });
  };
  for (size_t row = header + 1; row < std::min(end, header + 8); ++row) {
    const Grid::Row& later = grid.rows[row];
    const bool repeats = grid.text_of(later, numeric[0]) == grid.text_of(grid.rows[header], numeric[0]);
    if (later.follows_gap && !repeats && holds_words(grid, later, used) && grid.filled(later) > 1) {
      return row;
    }
    if (has_numbers(later) && has_numbers(grid.rows[row - 1])) break;
  }

  const Grid::Row& row = grid.rows[header];
  if (has_numbers(row) && !counts_up(grid, row, numeric)) {
    fail(ErrorKind::invalid_data,
         "{0}, {1} {2}, column {3}: a number stands where the column's name should. Add a header, or pass "
         "--header-line {2} if this is one, or --header-line 0 if there is none.",
         grid.source, grid.unit, row.line, numeric[0] + 1);
  }
  return header;
}

}  // namespace treadle::io
