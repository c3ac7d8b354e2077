#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace treadle::io {

/// Without the spaces around it, those that cannot be seen included.
std::string_view trim(std::string_view text);

/// The cells of a file or a sheet as they stand, before any row is known to be the header. Empty rows are not kept.
struct Grid {
  static constexpr size_t max_columns = size_t{1} << 20;

  struct Cell {
    uint32_t offset = 0;  // in `text`
    uint32_t size : 31 = 0;
    uint32_t is_number : 1 = 0;
  };

  struct Row {
    uint32_t first = 0;  // in `cells`
    uint32_t count = 0;
    uint32_t line = 0;  // where it begins, from 1
    bool follows_gap = false;
    uint16_t part = 0;  // above 0, its cells are in `parts[part - 1]`
  };

  /// Empty past the row's end.
  Cell at(const Row& row, size_t field) const { return field < row.count ? cells_of(row)[field] : Cell(); }
  std::span<const Cell> cells_of(const Row& row) const {
    return {(row.part == 0 ? cells : parts[row.part - 1]).data() + row.first, row.count};
  }
  std::string_view text_of(Cell cell) const { return {text.data() + cell.offset, cell.size}; }
  std::string_view text_of(const Row& row, size_t field) const { return text_of(at(row, field)); }
  /// How many of its cells are not empty.
  int64_t filled(const Row& row) const;

  /// A cell for a part of `text`, without the spaces around it.
  static Cell trimmed(const char* text, size_t begin, size_t end) {
    const auto is_visible = [](char letter) { return letter > ' ' && letter <= '~'; };
    std::string_view part(text + begin, end - begin);
    if (!part.empty() && !(is_visible(part.front()) && is_visible(part.back()))) part = trim(part);
    return {.offset = static_cast<uint32_t>(part.data() - text), .size = static_cast<uint32_t>(part.size())};
  }
  /// The same for new text.
  Cell store(std::string_view value, bool is_number = false);
  /// Makes a row of the cells from `first` on, or drops them if all are empty.
  void end_row(size_t first, int64_t line);
  /// Throws if it may not have that many.
  void allow_cells(size_t count) const;

  std::string source;              // for messages
  std::string_view unit = "line";  // what the source calls a row
  char delimiter = 0;
  size_t max_cells = size_t{1} << 29;
  std::string text;
  std::vector<Cell> cells;
  std::vector<std::vector<Cell>> parts;  // what other threads found, which is too much to copy
  std::vector<Row> rows;
  std::vector<std::string> notes;
  bool after_gap = false;  // the last row that ended was empty
};

/// Whether a cell is written as a number or a date of any convention: a digit, and otherwise only marks.
bool looks_numeric(std::string_view text);

}  // namespace treadle::io
