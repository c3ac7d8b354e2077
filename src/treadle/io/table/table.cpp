#include "treadle/io/table.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <unordered_map>

#include "treadle/base/file.h"
#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/io/file_names.h"
#include "treadle/io/table/csv.h"
#include "treadle/io/table/header.h"
#include "treadle/io/table/workbook.h"

namespace treadle {
namespace {

using io::Grid;

std::string loose_name(std::string_view name) {
  std::string loose = lower_case(name);
  std::erase_if(loose, [](char letter) { return letter == ' ' || letter == '_' || letter == '-'; });
  return loose;
}

/// A name that was wrapped in its cell, on one line.
std::string unwrapped(std::string_view text) {
  std::string name;
  for (const char letter : text) {
    const bool is_space = letter == ' ' || letter == '\n' || letter == '\t';
    if (!is_space || !name.ends_with(' ')) name += is_space ? ' ' : letter;
  }
  return name;
}

bool same_cells(const Grid& grid, const Grid::Row& a, const Grid::Row& b) {
  // The lengths come first, since they spare nearly every row a read of its text.
  for (uint32_t field = 0; field < a.count; ++field) {
    if (grid.at(a, field).size != grid.at(b, field).size) return false;
  }
  for (uint32_t field = 0; field < std::max(a.count, b.count); ++field) {
    if (grid.text_of(a, field) != grid.text_of(b, field)) return false;
  }
  return true;
}

/// Whether each field holds anything in any row.
std::vector<bool> used_fields(const Grid& grid, uint32_t width) {
  std::vector<bool> used(width);
  for (const Grid::Row& row : grid.rows) {
    for (uint32_t field = 0; field < row.count; ++field) {
      if (grid.at(row, field).size > 0) used[field] = true;
    }
  }
  return used;
}

size_t row_at_line(const Grid& grid, int64_t line) {
  const auto row = std::ranges::find(grid.rows, line, &Grid::Row::line);
  if (row == grid.rows.end()) {
    fail(ErrorKind::invalid_argument, "{} has no header at {} {}: no row begins there.", grid.source, grid.unit, line);
  }
  return row - grid.rows.begin();
}

std::vector<int64_t> range_of(int64_t begin, int64_t end) {
  std::vector<int64_t> rows(end - begin);
  std::iota(rows.begin(), rows.end(), begin);
  return rows;
}

}  // namespace

Table::Table(Grid grid, std::optional<int64_t> header_line) : grid_(std::move(grid)) {
  if (grid_.rows.empty()) fail(ErrorKind::invalid_data, "{} is empty.", source());
  Grid::Row header = grid_.rows[0];
  const bool has_header = header_line != 0;
  if (has_header) {
    const size_t at = header_line ? row_at_line(grid_, *header_line) : io::find_header(grid_);
    header = grid_.rows[at];
    leave_out(range_of(0, static_cast<int64_t>(at)), "what stands above the header");
    grid_.rows.erase(grid_.rows.begin());
  }
  set_aside(has_header ? &header : nullptr);
  if (delimiter() != 0) check_widths(header.count);
  name_columns(has_header ? &header : nullptr);
  index_names();
  const auto gap = std::ranges::find_if(grid_.rows | std::views::drop(1), &Grid::Row::follows_gap);
  if (gap != grid_.rows.end())
    note(formatted("Left out empty rows between the records, first before {} {}.", grid_.unit, gap->line));
}

Table::Table(Grid records, std::vector<std::string> names)
    : grid_(std::move(records)), names_(std::move(names)), fields_(names_.size()) {
  std::iota(fields_.begin(), fields_.end(), 0);
  index_names();
}

void Table::set_aside(const Grid::Row* header) {
  if (header == nullptr) return;
  std::vector<int64_t> repeats;
  std::vector<int64_t> remarks;
  const bool is_wide = grid_.filled(*header) > 1;
  const auto is_remark = [&](const Grid::Row& row) {
    if (!is_wide || grid_.filled(row) > 1) return false;
    uint32_t field = 0;
    while (grid_.at(row, field).size == 0) ++field;
    return field <= 1 && !io::looks_numeric(grid_.text_of(row, field));
  };
  for (int64_t row = 0; row < rows(); ++row) {
    if (same_cells(grid_, grid_.rows[row], *header)) repeats.push_back(row);
  }
  leave_out(repeats, "the header where it is repeated");

  // A lone word in a full row could be a record whose other values are missing, so a footnote must show more.
  int64_t end = rows();
  for (int64_t row = rows() - 1; row > 0 && is_remark(grid_.rows[row]); --row) {
    const Grid::Row& last = grid_.rows[row];
    const std::string_view text = grid_.text_of(last, 0);
    const bool is_sentence = std::ranges::count(text, ' ') > 2 || text.find(": ") != std::string_view::npos;
    if (last.follows_gap || is_sentence || (delimiter() != 0 && last.count == 1)) end = row;
  }
  for (int64_t row = 0; row < rows(); ++row) {
    const Grid::Row& line = grid_.rows[row];
    if (row >= end || (line.count == 1 && is_wide && grid_.text_of(line, 0).starts_with('#'))) remarks.push_back(row);
  }
  leave_out(remarks, "remarks that are no records");
}

void Table::check_widths(int64_t width) {
  std::vector<const Grid::Row*> short_rows;
  for (const Grid::Row& row : grid_.rows) {
    if (row.count < width) short_rows.push_back(&row);
    for (uint32_t field = width; field < row.count; ++field) {
      if (grid_.at(row, field).size == 0) continue;
      fail(ErrorKind::invalid_data,
           "{}, line {}, column {}: the row has {} fields, but the table has {}. Put quotes around a cell that holds "
           "the delimiter.",
           source(), row.line, field + 1, row.count, width);
    }
  }
  if (short_rows.empty()) return;
  const bool writes_empty_ends =
      std::ranges::any_of(grid_.rows, [&](const Grid::Row& row) { return grid_.at(row, row.count - 1).size == 0; });
  // Some programs end every row at its last value. One short row alone has more likely lost a field, anywhere.
  if ((short_rows.size() == 1 && rows() > 1) || writes_empty_ends) {
    fail(ErrorKind::invalid_data,
         "{}, line {}, column {}: the row ends after {} of {} fields. Add a delimiter for each missing value.",
         source(), short_rows[0]->line, short_rows[0]->count + 1, short_rows[0]->count, width);
  }
  if (std::ssize(short_rows) == rows() && short_rows[0]->count + 1 == width) return;  // the header ends in a delimiter
  note(formatted("{} rows end early, the first at line {}. Their last values count as missing.",
                 with_commas(std::ssize(short_rows)), short_rows[0]->line));
}

void Table::name_columns(const Grid::Row* header) {
  uint32_t width = header != nullptr ? header->count : 0;
  for (const Grid::Row& row : grid_.rows) width = std::max(width, row.count);
  std::vector<bool> used;  // found only once a column lacks a name
  std::unordered_map<std::string, uint32_t> taken;
  for (uint32_t field = 0; field < width; ++field) {
    std::string name = header != nullptr ? unwrapped(grid_.text_of(*header, field)) : "";
    if (name.empty()) {
      if (used.empty()) used = used_fields(grid_, width);
      if (!used[field]) continue;
      name = formatted("column {}", field + 1);
      if (header != nullptr) note(formatted("Column {} has no name, and is called \"{}\".", field + 1, name));
    }
    if (const auto [other, added] = taken.emplace(name, field); !added) {
      fail(ErrorKind::invalid_data, "{}, {} {}: columns {} and {} are both named \"{}\". Rename one.", source(),
           grid_.unit, header->line, other->second + 1, field + 1, io::printable(name));
    }
    names_.push_back(std::move(name));
    fields_.push_back(field);
  }
}

void Table::index_names() {
  for (int64_t column = 0; column < std::ssize(names_); ++column)
    by_loose_name_.emplace(loose_name(names_[column]), column);
}

std::string Table::place(int64_t row) const { return formatted("{} {}", grid_.unit, grid_.rows[row].line); }

std::string Table::place(int64_t row, int64_t column) const {
  return formatted("{}, {}, column {} ({})", source(), place(row), fields_[column] + 1, io::printable(names_[column]));
}

std::optional<int64_t> Table::find(std::string_view name) const {
  const auto [first, end] = by_loose_name_.equal_range(loose_name(name));
  const auto same = std::find_if(first, end, [&](const auto& alike) { return names_[alike.second] == name; });
  if (same != end) return same->second;
  if (std::distance(first, end) != 1) return std::nullopt;
  return first->second;
}

int64_t Table::at(std::string_view name) const {
  if (const auto column = find(name)) return *column;
  constexpr size_t most_listed = 40;
  std::vector<std::string> listed;
  for (size_t i = 0; i < std::min(names_.size(), most_listed); ++i) listed.push_back(io::printable(names_[i]));
  fail(ErrorKind::not_found, "{} has no column \"{}\". It has {}{}.", source(), io::printable(name),
       io::printable_list(listed), names_.size() > most_listed ? " and more" : "");
}

void Table::leave_out(const std::vector<int64_t>& rows, std::string_view what) {
  if (rows.empty()) return;
  constexpr size_t most_listed = 6;
  std::vector<std::string> lines;
  for (const int64_t row : rows) {
    if (lines.size() < most_listed) lines.push_back(std::to_string(grid_.rows[row].line));
    grid_.rows[row].count = UINT32_MAX;
  }
  const std::string more = rows.size() > most_listed ? formatted(" and {} more", rows.size() - most_listed) : "";
  note(formatted("Left out {}: {}{} {}{}.", what, grid_.unit, rows.size() > 1 ? "s" : "", io::printable_list(lines),
                 more));
  std::erase_if(grid_.rows, [](const Grid::Row& row) { return row.count == UINT32_MAX; });
}

Table read_table(const std::filesystem::path& path, const TableOptions& options) {
  const std::string source = path == "-" ? "standard input" : path.string();
  std::string bytes = path == "-" ? read_standard_input() : read_file(path);
  if (bytes.starts_with("PK\3\4")) return io::read_workbook(bytes, source, options);
  constexpr std::pair<std::string_view, std::string_view> others[] = {
      {"\xD0\xCF\x11\xE0", "an old .xls workbook, or one with a password"},
      {"\x1F\x8B", "compressed with gzip"},
      {"PAR1\x15", "a Parquet file"},
      {"version https://git-lfs", "a Git LFS pointer"},
      {"<!DOCTYPE", "a web page"},
      {"<html", "a web page"},
      {"<?xml", "XML"},
  };
  for (const auto& [start, what] : others) {
    if (bytes.starts_with(start))
      fail(ErrorKind::unsupported, "{} is {}. Give a CSV, TSV or .xlsx file.", source, what);
  }
  if (!options.sheet.empty()) fail(ErrorKind::invalid_argument, "{} is text, so it has no sheets.", source);
  return {io::read_csv(std::move(bytes), source, options), options.header_line};
}

}  // namespace treadle
