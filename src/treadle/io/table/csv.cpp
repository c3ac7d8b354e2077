#include "treadle/io/table/csv.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include "treadle/base/format.h"
#include "treadle/io/table/encoding.h"

namespace treadle {
namespace {

using io::Grid;

/// Splits a grid's text into cells. A quoted cell is unescaped where it lies, since that only shortens it.
class Splitter {
 public:
  Splitter(Grid& grid, size_t start) : grid_(grid), text_(grid.text.data()), size_(grid.text.size()), at_(start) {
    for (const char letter : {grid.delimiter, '\n', '\r', '\0'}) ends_cell_[static_cast<uint8_t>(letter)] = true;
    line_ += start > 0 ? 1 : 0;
  }

  void split(size_t most_rows = SIZE_MAX) {
    while (at_ < size_ && grid_.rows.size() < most_rows) {
      first_ = grid_.cells.size();
      const int64_t line = line_;
      if (text_[at_] == '#' && is_comment()) {
        grid_.cells.push_back(grid_.trimmed(at_, line_end()));
        at_ = line_end();
      } else {
        split_row();
      }
      at_ += text_[at_] == '\r' && text_[at_ + 1] == '\n' ? 2 : 1;
      ++line_;
      grid_.end_row(first_, line);
      if (grid_.rows.size() == 1000) reserve();
    }
  }

 private:
  size_t line_end() const { return std::min(grid_.text.find_first_of("\r\n", at_), size_); }

  /// Above the table, "# made on Monday, by hand" is one cell. "# of rooms,price" is a header.
  bool is_comment() const {
    const std::string_view line(text_ + at_, line_end() - at_);
    const size_t cut = line.find(grid_.delimiter);
    const bool above = grid_.cells.size() == grid_.rows.size();
    return above && line.starts_with("# ") && (cut == std::string_view::npos || line.substr(cut + 1).starts_with(' '));
  }

  void reserve() {
    const double scale = 1.05 * static_cast<double>(size_) / static_cast<double>(at_);
    if (grid_.rows.capacity() > 1024) return;
    grid_.cells.reserve(static_cast<size_t>(scale * static_cast<double>(grid_.cells.size())));
    grid_.rows.reserve(static_cast<size_t>(scale * static_cast<double>(grid_.rows.size())));
  }

  bool at_cell_end() const { return ends_cell_[static_cast<uint8_t>(text_[at_])]; }

  void skip_spaces() {
    while ((text_[at_] == ' ' || text_[at_] == '\t') && !at_cell_end()) ++at_;
  }

  void split_row() {
    for (;; ++at_) {
      skip_spaces();
      if (text_[at_] == '"') {
        add_quoted();
      } else {
        size_t end = at_;
        while (!ends_cell_[static_cast<uint8_t>(text_[end])]) ++end;  // the string's own zero stops it
        grid_.cells.push_back(grid_.trimmed(at_, end));
        at_ = end;
      }
      if (text_[at_] != grid_.delimiter) return;
    }
  }

  void add_quoted() {
    const int64_t line = line_;
    const size_t begin = ++at_;
    size_t end = begin;
    for (; text_[at_] != '"' || text_[at_ + 1] == '"'; ++at_) {
      if (at_ >= size_) reject(line, "a quote opens here and never closes");
      if (text_[at_] == '"' || (text_[at_] == '\r' && text_[at_ + 1] == '\n')) ++at_;
      text_[end] = text_[at_] == '\r' ? '\n' : text_[at_];
      line_ += text_[end++] == '\n' ? 1 : 0;
    }
    ++at_;
    skip_spaces();
    if (!at_cell_end()) reject(line, "text follows the closing quote. A quote inside a quoted cell must be doubled");
    grid_.cells.push_back(grid_.trimmed(begin, end));
  }

  [[noreturn]] void reject(int64_t line, std::string_view problem) const {
    fail(ErrorKind::invalid_data, "{}, line {}, column {}: {}.", grid_.source, line, grid_.cells.size() - first_ + 1,
         problem);
  }

  Grid& grid_;
  char* text_;
  size_t size_;
  size_t at_;
  size_t first_ = 0;  // the present row's first cell
  int64_t line_ = 1;
  std::array<bool, 256> ends_cell_ = {};
};

/// How many of the first rows it cuts into one same number of fields, above 1.
int64_t agreement(std::string_view text, char delimiter) {
  Grid grid = {.delimiter = delimiter, .text = std::string(text.substr(0, 1 << 20))};
  try {
    Splitter(grid, 0).split(200);
  } catch (const Error&) {  // the rows up to there still count, and the real reading reports it
  }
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
  Splitter(grid, start).split();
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
