// Tables as people save them: CSV, TSV and .xlsx. Cells stay text here; `ml/table` gives them types.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/io/table/grid.h"

namespace treadle {

/// Each member settles something that is otherwise found from the file.
struct TableOptions {
  std::string encoding;                // as iconv names it
  char delimiter = 0;                  // between the fields of a text file
  std::optional<int64_t> header_line;  // from 1; 0 where there is no header
  std::string sheet;                   // a name, or a number from 1
  std::vector<std::string> wanted;     // columns by which the right sheet is known
  int threads = 0;                     // 0 is one for each core
};

class Table {
 public:
  /// Finds the header, and sets aside what is no record: titles, empty rows, repeated headers and footnotes.
  Table(io::Grid grid, std::optional<int64_t> header_line);
  /// Every row of `records` has a cell for each name.
  Table(io::Grid records, std::vector<std::string> names);

  const std::string& source() const { return grid_.source; }
  /// 0 for anything but a text file.
  char delimiter() const { return grid_.delimiter; }
  const std::vector<std::string>& names() const { return names_; }
  int64_t columns() const { return std::ssize(names_); }
  int64_t rows() const { return std::ssize(grid_.rows); }

  /// Without the spaces around it.
  std::string_view cell(int64_t row, int64_t column) const { return grid_.text_of(grid_.rows[row], fields_[column]); }
  /// What every cell is a part of.
  std::string_view text() const { return grid_.text; }
  /// Whether the file holds it as a number, so that it has a decimal point and no other marks.
  bool is_number(int64_t row, int64_t column) const { return grid_.at(grid_.rows[row], fields_[column]).is_number; }

  /// "line 7"
  std::string place(int64_t row) const;
  /// "sales.csv, line 7, column 3 (price)"
  std::string place(int64_t row, int64_t column) const;

  /// The column of this name, or else the only one that differs just in case, spaces, hyphens and underscores.
  std::optional<int64_t> find(std::string_view name) const;
  /// The same, or an error that lists the columns.
  int64_t at(std::string_view name) const;

  /// `rows` are ascending. Leaves a note: "Left out `what`: lines 3 and 9."
  void leave_out(const std::vector<int64_t>& rows, std::string_view what);

  /// Whatever was assumed or set aside, in sentences.
  const std::vector<std::string>& notes() const { return grid_.notes; }
  void note(std::string sentence) { grid_.notes.push_back(std::move(sentence)); }

 private:
  void name_columns(const io::Grid::Row* header);
  void index_names();
  void set_aside(const io::Grid::Row* header);
  void check_widths(int64_t width);

  io::Grid grid_;
  std::vector<std::string> names_;
  std::multimap<std::string, int64_t> by_loose_name_;
  std::vector<uint32_t> fields_;  // where each column lies in a row of the grid
};

/// The contents decide between a workbook and text. "-" is standard input.
Table read_table(const std::filesystem::path& path, const TableOptions& options = {});

/// One line of CSV. Text that a spreadsheet would take for a formula gets an apostrophe in front.
std::string csv_line(const std::vector<std::string>& cells);

}  // namespace treadle
