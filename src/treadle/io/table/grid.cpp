#include "treadle/io/table/grid.h"

#include <algorithm>
#include <span>

#include "treadle/base/format.h"

namespace treadle::io {
namespace {

constexpr std::string_view invisible[] = {"\u00A0", "\u200B", "\u202F", "\uFEFF"};

bool is_space(char letter) { return letter == ' ' || letter == '\t' || letter == '\n' || letter == '\r'; }

}  // namespace

std::string_view trim(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
    while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
    for (const std::string_view mark : invisible) {
      if (text.starts_with(mark)) text.remove_prefix(mark.size());
      if (text.ends_with(mark)) text.remove_suffix(mark.size());
    }
  }
  return text;
}

int64_t Grid::filled(const Row& row) const {
  return std::ranges::count_if(cells_of(row), [](Cell cell) { return cell.size > 0; });
}

Grid::Cell Grid::store(std::string_view value, bool is_number) {
  if (text.size() + value.size() > INT32_MAX) fail(ErrorKind::limit, "{} has more than 2 GiB of text.", source);
  text += value;
  Cell cell = trimmed(text.data(), text.size() - value.size(), text.size());
  cell.is_number = is_number;
  return cell;
}

void Grid::allow_cells(size_t count) const {
  if (count > max_cells)
    fail(ErrorKind::limit, "{} has more than {} cells.", source, with_commas(static_cast<int64_t>(max_cells)));
}

void Grid::end_row(size_t first, int64_t line) {
  allow_cells(cells.size());
  if (cells.size() - first > max_columns) {
    fail(ErrorKind::limit, "{}, {} {}: the row has more than {} fields.", source, unit, line, with_commas(max_columns));
  }
  const bool is_empty = std::ranges::all_of(std::span(cells).subspan(first), [](Cell cell) { return cell.size == 0; });
  if (is_empty) {
    cells.resize(first);
  } else {
    rows.push_back({.first = static_cast<uint32_t>(first),
                    .count = static_cast<uint32_t>(cells.size() - first),
                    .line = static_cast<uint32_t>(line),
                    .follows_gap = after_gap});
  }
  after_gap = is_empty;
}

bool looks_numeric(std::string_view text) {
  return text.find_first_of("0123456789") != std::string_view::npos &&
         text.find_first_not_of("0123456789+-.,:/%$() '") == std::string_view::npos;
}

}  // namespace treadle::io
