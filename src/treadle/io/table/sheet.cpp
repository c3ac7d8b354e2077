#include "treadle/io/table/sheet.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <map>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/base/utf8.h"
#include "treadle/io/file_names.h"
#include "treadle/io/table/encoding.h"

namespace treadle::io {
namespace {

constexpr int64_t most_columns = 16384;

bool is_named(std::string_view full, std::string_view name) { return full.substr(full.find(':') + 1) == name; }

template <class Number, class... Base>
bool parse(std::string_view text, Number& number, Base... base) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base...);
  return error == std::errc() && end == text.data() + text.size();
}

/// A string's runs, without their phonetic readings. `_x000D_` stands for a character that XML cannot hold.
std::string rich_text(pugi::xml_node string) {
  std::string escaped = child(string, "t").text().get();
  for (const pugi::xml_node run : children(string, "r")) escaped += child(run, "t").text().get();
  std::string text;
  for (std::string_view rest = escaped; !rest.empty();) {
    uint16_t code = 0;
    const bool is_escape = rest.starts_with("_x") && rest.size() >= 7 && rest[6] == '_' &&
                           parse(rest.substr(2, 4), code, 16) && code > 0 && code < 0x80;
    const char letter = is_escape ? static_cast<char>(code) : rest[0];
    if (letter != '\r') text += letter;
    rest.remove_prefix(is_escape ? 7 : 1);
  }
  require_utf8(text, "A workbook's text");
  return composed(std::move(text));
}

/// Whether a number format shows a day or a year, outside its quoted text and brackets.
bool shows_date(std::string_view format) {
  for (size_t at = 0; at < format.size(); ++at) {
    const char letter = format[at];
    if (letter == '"' || letter == '[') at = std::min(format.find(letter == '"' ? '"' : ']', at + 1), format.size());
    if (letter == '\\' || letter == '_' || letter == '*') ++at;
    if (std::string_view("dDyY").find(letter) != std::string_view::npos) return true;
  }
  return false;
}

bool is_built_in_date(int format) {
  return (format >= 14 && format <= 17) || format == 22 || (format >= 27 && format <= 31) || format == 36 ||
         (format >= 50 && format <= 58);
}

std::string date_text(double serial, bool counts_from_1904) {
  namespace time = std::chrono;
  // Excel counts a 29 February 1900, which never was.
  const int64_t days_to_1970 = counts_from_1904 ? 24107 : serial < 60 ? 25568 : 25569;
  const time::sys_seconds moment(time::seconds(std::llround(serial * 86400) - days_to_1970 * 86400));
  const time::year_month_day date(time::floor<time::days>(moment));
  const int64_t seconds = (moment - time::sys_days(date)).count();
  const std::string day = formatted("{:04}-{:02}-{:02}", static_cast<int>(date.year()),
                                    static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()));
  return seconds == 0 ? day : formatted("{} {:02}:{:02}:{:02}", day, seconds / 3600, seconds / 60 % 60, seconds % 60);
}

/// "C7", counted from 1. A part that is absent is 0.
struct Reference {
  explicit Reference(std::string_view text) {
    for (; !text.empty() && text[0] >= 'A' && text[0] <= 'Z' && column <= most_columns; text.remove_prefix(1)) {
      column = column * 26 + (text[0] - 'A' + 1);
    }
    parse(text, row);
  }

  int64_t column = 0;
  uint32_t row = 0;
};

class SheetReader {
 public:
  SheetReader(const SharedParts& shared, std::string source)
      : shared_(shared), grid_{.source = std::move(source), .unit = "row"}, strings_(shared.strings.size()) {}

  Grid read(pugi::xml_node worksheet) && {
    for (const pugi::xml_node row : children(child(worksheet, "sheetData"), "row")) read_row(row);
    for (const pugi::xml_node range : children(child(worksheet, "mergeCells"), "mergeCell")) {
      fill_down(attribute(range, "ref"));
    }
    return std::move(grid_);
  }

 private:
  void read_row(pugi::xml_node row) {
    const uint32_t previous = line_++;
    parse(attribute(row, "r"), line_);
    column_ = 0;
    if (line_ <= previous) reject("the rows are out of order. The file is damaged");
    grid_.after_gap |= line_ > previous + 1;
    const size_t first = grid_.cells.size();
    for (const pugi::xml_node element : children(row, "c")) {
      const int64_t named = Reference(attribute(element, "r")).column;
      const int64_t before = std::exchange(column_, named > 0 ? named : column_ + 1);
      if (column_ <= before) reject("the cells are out of order. The file is damaged");
      if (column_ > most_columns)
        reject(formatted("a sheet has at most {} columns. The file is damaged", with_commas(most_columns)));
      const Grid::Cell cell = read_cell(element);
      if (cell.size == 0) continue;
      grid_.cells.resize(first + column_);
      grid_.cells.back() = cell;
    }
    grid_.end_row(first, line_);
  }

  Grid::Cell read_cell(pugi::xml_node cell) {
    const std::string_view type = attribute(cell, "t");
    const std::string_view value = child(cell, "v").text().get();
    if (type == "inlineStr") return grid_.store(rich_text(child(cell, "is")));
    if (value.empty()) {
      if (type == "str" || child(cell, "f").empty()) return {};
      reject("the formula was saved without its value. Open the workbook in a spreadsheet and save it");
    }
    if (type == "s") return shared_string(value);
    if (type == "b") return grid_.store(value == "0" || value == "false" ? "FALSE" : "TRUE");
    if (!type.empty() && type != "n") {
      require_utf8(value, grid_.source);
      return grid_.store(value);
    }
    double number = 0;
    if (!parse(value, number)) reject(formatted("\"{}\" is stored as a number. The file is damaged", printable(value)));
    size_t style = 0;
    parse(attribute(cell, "s"), style);
    constexpr double year_10000 = 2958466;
    if (style < shared_.style_is_date.size() && shared_.style_is_date[style] && number >= 0 && number < year_10000) {
      return grid_.store(date_text(number, shared_.counts_from_1904));
    }
    return grid_.store(formatted("{}", number), true);
  }

  Grid::Cell shared_string(std::string_view value) {
    size_t index = 0;
    if (!parse(value, index) || index >= strings_.size()) reject("its text is missing. The file is damaged");
    if (strings_[index].size == 0) strings_[index] = grid_.store(shared_.strings[index]);
    return strings_[index];
  }

  /// A cell that is merged over several rows stands for its value in each.
  void fill_down(std::string_view range) {
    const Reference top(range.substr(0, range.find(':')));
    const Reference bottom(range.substr(range.find(':') + 1));
    auto row = std::ranges::lower_bound(grid_.rows, top.row, {}, &Grid::Row::line);
    if (top.column == 0 || top.column != bottom.column || row == grid_.rows.end() || row->line != top.row) return;
    const Grid::Cell value = grid_.at(*row, top.column - 1);
    for (++row; value.size > 0 && row != grid_.rows.end() && row->line <= bottom.row; ++row) {
      if (grid_.at(*row, top.column - 1).size > 0) return;
      if (row->count < top.column) {  // it moves to the end, where it can grow
        const size_t first = grid_.cells.size();
        grid_.allow_cells(first + top.column);
        grid_.cells.resize(first + top.column);
        std::copy_n(grid_.cells.begin() + row->first, row->count, grid_.cells.begin() + static_cast<ptrdiff_t>(first));
        row->first = first;
        row->count = top.column;
      }
      grid_.cells[row->first + top.column - 1] = value;
    }
  }

  [[noreturn]] void reject(std::string_view problem) const {
    fail(ErrorKind::invalid_data, "{}, row {}, column {}: {}.", grid_.source, line_, column_, problem);
  }

  const SharedParts& shared_;
  Grid grid_;
  std::vector<Grid::Cell> strings_;  // each is stored once, however many cells show it
  uint32_t line_ = 0;
  int64_t column_ = 0;
};

}  // namespace

std::vector<pugi::xml_node> children(pugi::xml_node parent, std::string_view name) {
  std::vector<pugi::xml_node> found;
  for (const pugi::xml_node node : parent) {
    if (is_named(node.name(), name)) found.push_back(node);
  }
  return found;
}

pugi::xml_node child(pugi::xml_node parent, std::string_view name) {
  return parent.find_child([&](pugi::xml_node node) { return is_named(node.name(), name); });
}

std::string_view attribute(pugi::xml_node element, std::string_view name) {
  return element.find_attribute([&](pugi::xml_attribute found) { return is_named(found.name(), name); }).value();
}

SharedParts::SharedParts(pugi::xml_node workbook, pugi::xml_node shared_strings, pugi::xml_node styles) {
  const std::string_view system = attribute(child(workbook, "workbookPr"), "date1904");
  counts_from_1904 = system == "1" || system == "true";
  for (const pugi::xml_node string : children(shared_strings, "si")) strings.push_back(rich_text(string));
  std::map<std::string_view, bool> own_formats;
  for (const pugi::xml_node format : children(child(styles, "numFmts"), "numFmt")) {
    own_formats[attribute(format, "numFmtId")] = shows_date(attribute(format, "formatCode"));
  }
  for (const pugi::xml_node style : children(child(styles, "cellXfs"), "xf")) {
    const auto own = own_formats.find(attribute(style, "numFmtId"));
    style_is_date.push_back(own != own_formats.end() ? own->second
                                                     : is_built_in_date(style.attribute("numFmtId").as_int()));
  }
}

Grid read_sheet(pugi::xml_node worksheet, const SharedParts& shared, std::string source) {
  return SheetReader(shared, std::move(source)).read(worksheet);
}

}  // namespace treadle::io
