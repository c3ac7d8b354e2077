#include "treadle/ml/table/totals.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/io/file_names.h"
#include "treadle/ml/table/spelling.h"

namespace treadle::ml {
namespace {

constexpr std::string_view total_words[] = {"total",  "totals", "subtotal", "sub-total", "sum", "summe",
                                            "gesamt", "totale", "totaal",   "average",   "avg", "mean"};

// These may be names too, so they count only beside one of those.
constexpr std::string_view statistic_words[] = {"min", "max", "minimum", "maximum", "median", "count", "std", "stdev"};

/// "Total", "Grand total:", "North Total", "Total (all regions)"
bool says_total(std::string_view text) {
  const auto is_in_number = [](char letter) { return letter >= '-' && letter <= '9'; };
  if (text.size() < 3 || text.size() > 60 || (is_in_number(text.front()) && is_in_number(text.back()))) return false;
  if (text.ends_with(':')) text.remove_suffix(1);
  const std::string_view first(text.begin(), std::ranges::find(text, ' '));
  const std::string_view last = first.size() == text.size() ? first : text.substr(text.rfind(' ') + 1);
  const auto is_total = [](std::string_view given) {
    return std::ranges::any_of(
        total_words, [&](std::string_view word) { return word.size() == given.size() && is_word(given, word); });
  };
  return is_total(first) || (last.size() != text.size() && is_total(last));
}

/// The column among a row's first two that labels it a total, or -1.
int64_t label_of(const Table& table, int64_t row) {
  int64_t seen = 0;
  for (int64_t column = 0; column < table.columns() && seen < 2; ++column) {
    const std::string_view text = table.cell(row, column);
    if (says_total(text)) return column;
    seen += text.empty() ? 0 : 1;
  }
  return -1;
}

/// Judges rows against the sums of the records before them, under both conventions for numbers.
class Sums {
 public:
  explicit Sums(const Table& table) : table_(table), columns_(table.columns()) {}

  void add(int64_t row) {
    ++rows_[0], ++rows_[1];
    for (int64_t column = 0; column < table_.columns(); ++column) {
      const Readings number = read_number(table_.cell(row, column));
      for (auto& sums : columns_[column].sums) {
        sums[0] += number.first.value_or(0);
        sums[1] += number.second.value_or(0);
      }
    }
  }

  /// How many of the row's numbers, other than 0, are the sum of all records or of those in the present group.
  int64_t matches(int64_t row, bool or_means = false) const {
    int64_t count = 0;
    for (int64_t column = 0; column < table_.columns(); ++column) {
      const Readings number = read_number(table_.cell(row, column));
      const auto sums_up = [&](int span) {
        const auto& sums = columns_[column].sums[span];
        return rows_[span] > 1 && (is_near(number.first, sums[0]) || is_near(number.second, sums[1]));
      };
      const auto& all = columns_[column].sums[0];
      const auto rows = static_cast<double>(rows_[0]);
      const bool is_mean = or_means && (is_near(number.first, all[0] / rows) || is_near(number.second, all[1] / rows));
      count += sums_up(0) || sums_up(1) || is_mean ? 1 : 0;
    }
    return count;
  }

  void end_group() {
    rows_[1] = 0;
    for (Column& column : columns_) column.sums[1][0] = column.sums[1][1] = 0;
  }

 private:
  struct Column {
    double sums[2][2] = {};  // [all records or the group's][convention]
  };

  /// The cells may be rounded for display.
  static bool is_near(std::optional<double> value, double sum) {
    return value && *value != 0 && std::abs(*value - sum) <= 1e-3 * std::abs(sum);
  }

  const Table& table_;
  std::vector<Column> columns_;
  int64_t rows_[2] = {};
};

int64_t count_cells(const Table& table, int64_t row, bool (*test)(std::string_view)) {
  int64_t count = 0;
  for (int64_t column = 0; column < table.columns(); ++column) count += test(table.cell(row, column)) ? 1 : 0;
  return count;
}

int64_t numbers_in(const Table& table, int64_t row) {
  return count_cells(table, row, [](std::string_view text) { return read_number(text).any(); });
}

int64_t gaps_in(const Table& table, int64_t row) {
  return count_cells(table, row, [](std::string_view text) { return text.empty(); });
}

/// A last row without a label has an empty cell where one would stand, and nothing but numbers beside it.
bool may_be_unlabelled_total(const Table& table, int64_t row) {
  const int64_t gaps = gaps_in(table, row);
  return row >= 4 && gaps > 0 && gaps + numbers_in(table, row) == table.columns();
}

/// Whether a label stands in no earlier row, and so is no ordinary value of its column.
bool is_new(const Table& table, int64_t row, int64_t column) {
  for (int64_t before = 0; before < row; ++before) {
    if (table.cell(before, column) == table.cell(row, column)) return false;
  }
  return true;
}

bool is_known(const Table& table, int64_t row, int64_t at, const std::vector<Column>& known) {
  return std::ranges::any_of(known, [&](const Column& column) {
    return table.find(column.name) == at && std::ranges::count(column.labels, table.cell(row, at)) > 0;
  });
}

bool names_statistic(const Table& table, int64_t row) {
  return std::ranges::any_of(statistic_words, [&](std::string_view word) { return is_word(table.cell(row, 0), word); });
}

/// The last rows, where each has a label of its own. Those of averages have no sum to check.
int64_t start_of_summary(const Table& table, const std::vector<Column>& known) {
  int64_t start = table.rows();
  bool has_total = false;
  for (; start > 2 && table.rows() - start < 8; --start) {
    const bool is_statistic = names_statistic(table, start - 1);
    const int64_t column = is_statistic ? 0 : label_of(table, start - 1);
    if (column < 0 || !is_new(table, start - 1, column) || is_known(table, start - 1, column, known)) break;
    const std::string_view label = table.cell(start - 1, column);
    const bool is_bare = label.find(' ') == std::string_view::npos || is_word(label, "grand total");
    if (!is_bare && gaps_in(table, start - 1) == 0) break;  // "Total Recall" is a film
    has_total |= !is_statistic;
  }
  return has_total ? start : table.rows();
}

/// A total straight under the header sums up the rows below it.
bool begins_with_total(const Table& table) {
  if (label_of(table, 0) < 0) return false;
  Sums sums(table);
  for (int64_t row = 1; row < table.rows(); ++row) sums.add(row);
  return sums.matches(0) > 0;
}

/// "kg" or "$" under the name of a column of numbers, in a row that has no value of any other kind.
bool holds_units(const Table& table) {
  bool has_unit = false;
  for (int64_t column = 0; column < table.columns(); ++column) {
    const std::string_view text = table.cell(0, column);
    if (means_missing(text)) continue;
    int64_t row = 1;
    while (row + 1 < table.rows() && means_missing(table.cell(row, column))) ++row;
    const bool heads_numbers = read_number(table.cell(row, column)).any();
    if (read_number(text).any() || text.size() > 16 || !(heads_numbers || text[0] == '(' || text[0] == '['))
      return false;
    has_unit |= heads_numbers;
  }
  return has_unit && table.columns() > 1;
}

/// The rows that look like totals.
std::vector<int64_t> suspects_before(const Table& table, int64_t end) {
  constexpr int64_t ahead = 32;  // without it, every row waits for memory
  std::vector<int64_t> suspects;
  for (int64_t row = 0; row < end; ++row) {
    if (row + ahead < end && table.columns() > 0) __builtin_prefetch(table.cell(row + ahead, 0).data());
    if (label_of(table, row) >= 0 || (row == table.rows() - 1 && may_be_unlabelled_total(table, row))) {
      suspects.push_back(row);
    }
  }
  return suspects;
}

}  // namespace

void leave_out_totals(Table& table, const std::vector<Column>& known) {
  if (table.rows() < 3) return;
  if (holds_units(table)) table.leave_out({0}, "the units under the header");
  if (begins_with_total(table)) table.leave_out({0}, "totals");
  const int64_t summary = start_of_summary(table, known);
  const std::vector<int64_t> suspects = suspects_before(table, summary);
  std::vector<int64_t> totals;
  std::vector<int64_t> kept;
  Sums sums(table);
  int64_t next = 0;
  for (const int64_t row : suspects) {
    for (; next < row; ++next) sums.add(next);
    const int64_t matches = sums.matches(row);
    const bool has_label = label_of(table, row) >= 0;
    // A label such as "Average" may be a rating in thousands of rows, of which a few sum others up by chance.
    const bool is_total =
        matches > 0 && (2 * sums.matches(row, true) > numbers_in(table, row) || (has_label && gaps_in(table, row) > 0));
    if (is_total) {
      totals.push_back(next++);
      sums.end_group();
    } else if (has_label && !is_known(table, row, label_of(table, row), known)) {
      kept.push_back(row);
    }
    if (kept.size() > 20) break;
  }
  if (kept.size() > totals.size() && kept.size() > 3) totals.clear();  // the word is an ordinary value here
  if (!kept.empty() && kept.size() <= 3) {
    table.note(formatted("Kept {}, although it says \"{}\": its numbers are not the sums of the rows above.",
                         table.place(kept[0]), io::printable(table.cell(kept[0], label_of(table, kept[0])))));
  }
  for (int64_t row = summary; row < table.rows(); ++row) totals.push_back(row);
  table.leave_out(totals, "totals");
}

}  // namespace treadle::ml
