#include "treadle/ml/table/scan.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/base/huge_pages.h"
#include "treadle/io/file_names.h"
#include "treadle/ml/table/plain_numbers.h"
#include "treadle/ml/table/spelling.h"

namespace treadle::ml {
namespace {

void remember(int64_t& first, int64_t row) { first = first < 0 ? row : first; }

class Scanner {
 public:
  Scanner(const Table& table, int64_t column, const Conventions& conventions, const ScanOptions& options)
      : table_(table),
        conventions_(conventions),
        options_(options),
        scan_{.column = column, .of_dates = options.of_dates} {}

  static constexpr int64_t block = most_plain_numbers;  // rows that stay in the cache from one column to the next

  void read_block(int64_t first) {
    if (options_.may_give_up && scan_.others > 1000 && scan_.others > scan_.read) return;
    if (first == 16 * block) reserve_on_huge_pages(scan_.values, table_.rows());
    std::array<double, block> buffer;
    const auto values = std::span(buffer).first(std::min(block, table_.rows() - first));
    buffer.fill(NAN);
    const PlainMarks marks = options_.of_dates ? PlainMarks() : read_plain_numbers(table_, scan_.column, first, values);
    const bool needs_a_look = !conventions_.missing.empty() || (marks.point && point_matters()) ||
                              (marks.leading_zero && scan_.leading_zero < 0);
    int64_t plain = 0;
    for (int64_t row = first; double& value : values) {
      if (std::isnan(value) || (needs_a_look && !is_plain(row, value))) {
        value = read_spelled(row);
      } else {
        ++plain;
        if (bare_ < 0 && std::abs(value) > 1) bare_ = row;
      }
      ++row;
    }
    scan_.read += plain;
    scan_.values.insert(scan_.values.end(), values.begin(), values.end());
  }

  Scan finish() && {
    // Money may lose its mark, but beside 15% a bare 20 could be a fifth or twenty times the whole.
    if (scan_.unit == "%" && bare_ >= 0) remember(scan_.other_unit, bare_);
    if (worded_ > 0 && worded_ < scan_.read) {  // "5 million" among bare numbers is none of them
      scan_.read -= worded_;
      scan_.others += worded_;
      scan_.other = scan_.other < 0 ? first_worded_ : std::min(scan_.other, first_worded_);
      scan_.unit = {};
    }
    return std::move(scan_);
  }

 private:
  bool point_matters() const { return scan_.only_first < 0 || options_.second_convention; }

  /// Whether a bare number is no spelling of a missing value, and tells nothing new about the convention.
  bool is_plain(int64_t row, double value) {
    const std::string_view text = table_.cell(row, scan_.column);
    if (std::ranges::count(conventions_.missing, text) > 0) return false;
    if (text.find('.') != std::string_view::npos) return !point_matters() || table_.is_number(row, scan_.column);
    if (text[0] == '0' && value >= 1) remember(scan_.leading_zero, row);
    return true;
  }

  [[gnu::noinline]] double read_spelled(int64_t row) {
    const std::string_view text = table_.cell(row, scan_.column);
    if (text.empty() || std::ranges::count(conventions_.missing, text) > 0) return NAN;
    const Readings readings = options_.of_dates ? read_date(text) : read_number(text);
    if (readings.any()) return take(row, readings);
    if (conventions_.is_missing(text)) return NAN;
    ++scan_.others;
    remember(scan_.other, row);
    std::vector<std::string_view>& texts = scan_.other_texts;
    if (texts.size() < 16 && std::ranges::find(texts, text) == texts.end()) texts.push_back(text);
    return NAN;
  }

  double take(int64_t row, const Readings& readings) {
    ++scan_.read;
    if (!readings.second) remember(scan_.only_first, row);
    if (!readings.first) remember(scan_.only_second, row);
    if (readings.first && readings.second && *readings.first != *readings.second) remember(scan_.ambiguous, row);
    const double value = (options_.second_convention ? readings.second : readings.first).value_or(NAN);
    if (std::isinf(readings.first.value_or(value))) remember(scan_.infinite, row);
    if (readings.unit.empty() && std::abs(value) > 1) remember(bare_, row);
    if (!readings.unit.empty() && !is_known_unit(readings.unit) && worded_++ == 0) first_worded_ = row;
    if (scan_.unit.empty()) scan_.unit = readings.unit;
    if (!readings.unit.empty() && readings.unit != scan_.unit) remember(scan_.other_unit, row);
    scan_.is_grouped |= readings.is_grouped;
    return value;
  }

  const Table& table_;
  const Conventions& conventions_;
  const ScanOptions& options_;
  Scan scan_;
  int64_t bare_ = -1;   // the first row with a number beyond 1 that has no unit
  int64_t worded_ = 0;  // the numbers whose unit is a mere word
  int64_t first_worded_ = -1;
};

/// How messages speak of the two conventions.
struct Wording {
  std::string_view first;
  std::string_view second;
  std::string_view advice;  // for a command, a request and a call alike
};

Wording wording_for(const Scan& scan) {
  if (scan.of_dates) return {"the day first", "the month first", R"(Set the option "dates" (--dates) to dmy or mdy)"};
  return {"a decimal point", "a decimal comma", R"(Set the option "decimal" (--decimal) to point or comma)"};
}

[[noreturn]] void reject(const Table& table, const Scan& scan, int64_t row, std::string_view problem) {
  fail(ErrorKind::invalid_data, "{}: \"{}\" {}.", table.place(row, scan.column),
       io::printable(table.cell(row, scan.column)), problem);
}

void check_cells(const Table& table, const Scan& scan) {
  if (scan.other >= 0) {
    reject(table, scan, scan.other,
           formatted("is no {}, as the column's values must be. Mend it, or pass --missing with this spelling",
                     scan.of_dates ? "date" : "number"));
  }
  if (scan.infinite >= 0)
    reject(table, scan, scan.infinite, "is not finite. Mend it, or pass --missing with this spelling");
  if (scan.other_unit >= 0) {
    reject(table, scan, scan.other_unit,
           formatted("is not in {}, like the column's other values. Use one unit", scan.unit));
  }
}

/// True for the second convention, where all columns that show one agree.
std::optional<bool> shown_by(const std::vector<Scan*>& scans, bool of_dates) {
  bool first = false;
  bool second = false;
  for (const Scan* scan : scans) {
    first |= scan->of_dates == of_dates && scan->only_first >= 0;
    second |= scan->of_dates == of_dates && scan->only_second >= 0;
  }
  return first == second ? std::nullopt : std::optional(second);
}

/// Whether the column follows the second convention, by what the user said or its own cells show.
std::optional<bool> own_convention(const Table& table, const Scan& scan, std::optional<bool> given) {
  const Wording words = wording_for(scan);
  if (given) {
    const int64_t against = *given ? scan.only_first : scan.only_second;
    if (against >= 0) reject(table, scan, against, formatted("does not have {}", *given ? words.second : words.first));
    return given;
  }
  if (scan.only_first >= 0 && scan.only_second >= 0) {
    reject(table, scan, scan.only_second,
           formatted("has {}, but {} has {}. Write the column one way", words.second, table.place(scan.only_first),
                     words.first));
  }
  if (scan.only_first >= 0 || scan.only_second >= 0) return scan.only_second >= 0;
  return scan.ambiguous < 0 ? std::optional(false) : std::nullopt;
}

/// For a column whose every cell suits both conventions.
bool borrowed_convention(Table& table, const Scan& scan, std::optional<bool> shown, std::optional<bool> remembered) {
  const Wording words = wording_for(scan);
  const std::string_view example = table.cell(scan.ambiguous, scan.column);
  const bool has_comma = example.find(',') != std::string_view::npos;
  const auto assume = [&](bool second, std::string_view why) {
    if (second || has_comma || scan.of_dates || is_currency(scan.unit)) {  // a bare 1.234 as it looks needs no word
      table.note(formatted("Read \"{}\" and the rest of {} with {}, {}.", io::printable(example),
                           io::printable(table.names()[scan.column]), second ? words.second : words.first, why));
    }
    return second;
  };
  if (shown) return assume(*shown, "like the other columns");
  const bool commas_part_fields = !scan.of_dates && table.delimiter() == ',';
  if (remembered && !(*remembered && commas_part_fields && !has_comma)) {
    return assume(*remembered, "as in the data that the model was fitted on");
  }
  // Few prices have three decimals, so 1.200 € speaks for a decimal comma as much as the delimiter speaks against it.
  const bool is_doubtful = remembered || (!has_comma && is_currency(scan.unit) && scan.unit != "$" && scan.unit != "£");
  if (!scan.of_dates && !is_doubtful && (commas_part_fields || (!has_comma && table.delimiter() != ';'))) {
    return assume(false, commas_part_fields ? "since commas part the fields" : "as it looks");
  }
  reject(table, scan, scan.ambiguous,
         formatted("may have {} or {}, and no other cell tells which. {}", words.first, words.second, words.advice));
}

}  // namespace

bool Conventions::is_missing(std::string_view text) const {
  return (means_missing(text) && std::ranges::count(not_missing, text) == 0) || std::ranges::count(missing, text) > 0;
}

std::vector<Scan> scan_columns(const Table& table, std::span<const int64_t> columns, const Conventions& conventions,
                               const ScanOptions& options) {
  std::vector<Scanner> scanners;
  for (const int64_t column : columns) scanners.emplace_back(table, column, conventions, options);
  for (int64_t row = 0; row < table.rows(); row += Scanner::block) {
    for (Scanner& scanner : scanners) scanner.read_block(row);
  }
  std::vector<Scan> scans;
  for (Scanner& scanner : scanners) scans.push_back(std::move(scanner).finish());
  return scans;
}

Scan scan_column(const Table& table, int64_t column, const Conventions& conventions, const ScanOptions& options) {
  return std::move(scan_columns(table, {&column, 1}, conventions, options)[0]);
}

Conventions settle(Table& table, const std::vector<Scan*>& scans, const Conventions& given,
                   const Conventions& remembered) {
  Conventions shown = {.decimal_comma = given.decimal_comma ? given.decimal_comma : shown_by(scans, false),
                       .month_first = given.month_first ? given.month_first : shown_by(scans, true),
                       .missing = given.missing};
  for (Scan* scan : scans) {
    check_cells(table, *scan);
    const auto member = scan->of_dates ? &Conventions::month_first : &Conventions::decimal_comma;
    const std::optional<bool> own = own_convention(table, *scan, given.*member);
    if (own ? *own : borrowed_convention(table, *scan, shown.*member, remembered.*member)) {
      *scan = scan_column(table, scan->column, given, {.of_dates = scan->of_dates, .second_convention = true});
    }
  }
  return shown;
}

}  // namespace treadle::ml
