#include "treadle/io/table/csv.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "treadle/io/table/encoding.h"
#include "treadle/io/table/splitter.h"

namespace treadle {
namespace {

using io::Grid;

/// How many of the first rows it cuts into one same number of fields, above 1.
int64_t agreement(std::string_view text, char delimiter) {
  const Grid grid = io::split_sample(text, delimiter);
  std::map<uint32_t, int64_t> widths;
  for (const Grid::Row& row : grid.rows) ++widths[row.count];
  widths.erase(1);
  if (widths.empty()) return 0;
  const auto& [width, count] = *std::ranges::max_element(widths, {}, [](const auto& item) { return item.second; });
  // One column of decimal commas under its name is not two columns without names.
  const auto first = std::ranges::find(grid.rows, width, &Grid::Row::count);
  const bool is_decimal = delimiter == ',' && width == 2 && first != grid.rows.begin() &&
                          io::looks_numeric(grid.text_of(*first, 0)) && io::looks_numeric(grid.text_of(*first, 1));
  return is_decimal ? 0 : count;
}

/// A tie goes to the mark that is rarer inside cells. A file of one column gets a mark that it lacks.
char find_delimiter(std::string_view text) {
  char best = '\t';
  int64_t most = 0;
  for (const char candidate : {'\t', ';', '|', ','}) {
    if (const int64_t count = agreement(text, candidate); count > most) {
      best = candidate;
      most = count;
    }
  }
  return best;
}

bool could_be_formula(std::string_view text) {
  const size_t start = text.find_first_not_of(' ');
  if (start == std::string_view::npos || std::string_view("=+-@\t\r\n").find(text[start]) == std::string_view::npos) {
    return false;
  }
  double number = 0;
  const bool is_number =
      std::from_chars(text.data(), text.data() + text.size(), number).ptr == text.data() + text.size();
  return !is_number || text.find_first_of("0123456789") == std::string_view::npos;
}

}  // namespace

Grid io::read_csv(std::string bytes, std::string source, const TableOptions& options) {
  Grid grid = {.source = std::move(source), .delimiter = options.delimiter};
  grid.text = decode_table_text(std::move(bytes), options.encoding, grid.source, grid.notes);
  if (grid.text.find_first_not_of(",;\t\r\n ") == std::string::npos) return grid;
  size_t start = 0;
  const size_t first_end = grid.text.find_first_of("\r\n");
  if (first_end == 5 && grid.text.starts_with("sep=")) {  // Excel's way to name the delimiter
    if (grid.delimiter == 0) grid.delimiter = grid.text[4];
    start = grid.text.compare(first_end, 2, "\r\n") == 0 ? 7 : 6;
  }
  if (grid.delimiter == 0) grid.delimiter = find_delimiter(grid.text);
  split_text(grid, start, options.threads);
  return grid;
}

std::string csv_line(const std::vector<std::string>& cells) {
  std::string line;
  for (const std::string& cell : cells) {
    if (&cell != cells.data()) line += ',';
    const bool quoted = cell.find_first_of(",;\t\"\r\n") != std::string::npos || (cell.empty() && cells.size() == 1);
    if (quoted) line += '"';
    if (could_be_formula(cell)) line += '\'';
    for (const char letter : cell) line.append(letter == '"' ? 2 : 1, letter);
    if (quoted) line += '"';
  }
  return line + '\n';
}

}  // namespace treadle
