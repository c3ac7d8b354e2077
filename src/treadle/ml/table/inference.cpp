#include "treadle/ml/table/inference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>

#include "treadle/base/format.h"
#include "treadle/base/huge_pages.h"
#include "treadle/io/file_names.h"
#include "treadle/ml/table/identifiers.h"
#include "treadle/ml/table/spelling.h"

namespace treadle::ml {
namespace {

/// Whether a column holds numbers or dates, perhaps with mistakes that the user must hear of. With many different
/// other words, such as ticket numbers of which some have letters, it is text.
bool holds_values(const Scan& scan, int64_t rows) {
  if (std::ssize(scan.values) < rows || scan.read <= scan.others) return false;
  return scan.other_texts.size() <= 5 || scan.others * 10 <= scan.read;
}

bool has_few_values(const Scan& scan) {
  std::vector<double> seen;
  for (const double value : scan.values) {
    if (!std::isnan(value) && std::ranges::find(seen, value) == seen.end()) seen.push_back(value);
    if (seen.size() > 12) return false;
  }
  return true;
}

/// Counts such as 0, 1, 2 and "3+", where every value comes up again and again.
bool is_scale(const Scan& scan) {
  return scan.others >= 3 * std::ssize(scan.other_texts) && scan.others * 50 >= scan.read && has_few_values(scan);
}

/// Addresses or plans such as "12 months". Many numbers before one same word, such as "4.50 dollars", are amounts.
bool holds_phrases(const Scan& scan) {
  return !scan.unit.empty() && !is_known_unit(scan.unit) && (scan.other_unit >= 0 || has_few_values(scan));
}

/// Digits of one length, some with zeros in front, as in postal codes. One padded amount among others is a number.
bool holds_codes(const Scan& scan, const Table& table) {
  if (scan.leading_zero < 0) return false;
  const size_t length = table.cell(scan.leading_zero, scan.column).size();
  int64_t alike = 0;
  for (int64_t row = 0; row < std::ssize(scan.values); ++row)
    alike += table.cell(row, scan.column).size() == length ? 1 : 0;
  return length > 2 && alike * 20 >= scan.read * 19;
}

/// `numbers` itself, or a scan of its column for dates, or nothing for a column of text.
std::optional<Scan> values_of(Scan numbers, const Table& table, const Conventions& conventions) {
  const auto suits = [&](const Scan& scan) {
    return scan.others == 0 || (holds_values(scan, table.rows()) && !is_scale(scan));
  };
  if (holds_codes(numbers, table)) return std::nullopt;
  if (suits(numbers) && !holds_phrases(numbers)) return numbers;
  Scan dates = scan_column(table, numbers.column, conventions, {.of_dates = true, .may_give_up = true});
  return suits(dates) ? std::optional(std::move(dates)) : std::nullopt;
}

/// For each of the table's columns; those that are not named stay empty.
std::vector<std::optional<Scan>> scan_for_numbers(const Table& table, std::span<const int64_t> columns,
                                                  const Conventions& conventions, ThreadPool& pool) {
  std::vector<std::optional<Scan>> scans(table.columns());
  const size_t share = std::max<size_t>((columns.size() + pool.workers() - 1) / pool.workers(), 1);
  pool.for_each(static_cast<int64_t>((columns.size() + share - 1) / share), [&](int64_t part) {
    const auto own = columns.subspan(part * share, std::min(share, columns.size() - part * share));
    for (Scan& scan : scan_columns(table, own, conventions, {.may_give_up = true}))
      scans[scan.column] = std::move(scan);
  });
  return scans;
}

/// The column's distinct texts, in the order in which they come, and each row's place among them.
class Texts {
 public:
  /// Without `conventions`, every text is a value.
  Texts(const Table& table, int64_t column, const Conventions* conventions) {
    std::unordered_map<std::string_view, int32_t> places;
    std::array<int32_t, 256> recent;  // by length and ends, which spares a few categories their hashing
    recent.fill(-1);
    reserve_on_huge_pages(rows_, table.rows());
    for (int64_t row = 0; row < table.rows(); ++row) {
      const std::string_view text = table.cell(row, column);
      int32_t& place =
          recent[text.empty() ? 0 : static_cast<uint8_t>(text.size() * 29 + text.front() * 7 + text.back())];
      if (place < 0 || entries_[place].text != text) place = places.try_emplace(text, entries_.size()).first->second;
      if (place == std::ssize(entries_)) {
        entries_.push_back({.text = text, .is_missing = conventions != nullptr && conventions->is_missing(text)});
      }
      ++entries_[place].count;
      rows_.push_back(place);
    }
  }

  bool are_booleans() const {
    return std::ranges::all_of(entries_,
                               [](const Entry& entry) { return entry.is_missing || read_boolean(entry.text); });
  }

  int64_t distinct() const { return std::ranges::count(entries_, false, &Entry::is_missing); }

  void code_as_booleans(Column& column) {
    column.kind = ColumnKind::boolean;
    column.labels = {"false", "true"};
    for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {  // the first spelling wins
      if (entry->is_missing) continue;
      entry->code = *read_boolean(entry->text) ? 1 : 0;
      column.labels[static_cast<size_t>(entry->code)] = entry->text;
    }
  }

  void code_as_categories(Column& column, int64_t most) {
    std::vector<Entry*> order;
    for (Entry& entry : entries_) {
      if (!entry.is_missing) order.push_back(&entry);
    }
    const int64_t kept = std::min(most, std::ssize(order));
    std::ranges::partial_sort(order, order.begin() + kept, {},
                              [](const Entry* entry) { return std::pair(-entry->count, entry->text); });
    std::ranges::sort(order.begin(), order.begin() + kept, {}, &Entry::text);
    column.kind = ColumnKind::category;
    column.has_rest = kept < std::ssize(order);
    for (int64_t place = 0; place < std::ssize(order); ++place) {
      order[place]->code = static_cast<double>(std::min(place, kept));
      if (place < kept) column.labels.emplace_back(order[place]->text);
    }
  }

  std::vector<double> codes() const {
    std::vector<double> values;
    reserve_on_huge_pages(values, rows_.size());
    for (const int32_t place : rows_) values.push_back(entries_[place].code);
    return values;
  }

 private:
  struct Entry {
    std::string_view text;
    bool is_missing = false;
    int64_t count = 0;
    double code = NAN;
  };

  std::vector<Entry> entries_;
  std::vector<int32_t> rows_;
};

/// Returns how many different values it has.
int64_t infer_text(const Table& table, int64_t at, const InferenceOptions& options, bool as_told,
                   InferredColumn& result) {
  const bool is_target = result.role == Role::target;
  Texts texts(table, at, is_target ? nullptr : &options.conventions);
  if (!as_told && texts.are_booleans()) {
    texts.code_as_booleans(result.column);
    result.description = "true or false";
  } else {
    texts.code_as_categories(result.column, is_target ? table.rows() : options.most_categories);
    result.description =
        formatted("text, {} {}", with_commas(texts.distinct()), texts.distinct() == 1 ? "value" : "values");
    if (result.column.has_rest) result.description += formatted(", all but {} pooled", options.most_categories);
  }
  result.values = texts.codes();
  return texts.distinct();
}

void take_values(Scan& scan, InferredColumn& result) {
  result.column.kind = scan.of_dates ? ColumnKind::date : ColumnKind::number;
  result.column.unit = scan.unit;
  result.values = std::move(scan.values);
  result.is_whole = !scan.of_dates && scan.unit.empty() && std::ranges::all_of(result.values, [](double value) {
    return std::isnan(value) || value == std::floor(value);
  });
  result.description = scan.of_dates ? "date" : result.is_whole ? "whole number" : "number";
  if (!scan.unit.empty())
    result.description = formatted("{} in {}", is_currency(scan.unit) ? "money" : "number", scan.unit);
  if (scan.unit == "%") result.description = "percentage";
  if (scan.only_second >= 0) result.description += scan.of_dates ? ", month first" : ", decimal comma";
  if (scan.of_dates && scan.only_first >= 0) result.description += ", day first";
  if (scan.is_grouped) result.description += ", thousands separators";
}

std::vector<bool> marks_of(const Table& table, const std::vector<std::string>& names) {
  std::vector<bool> marks(table.columns());
  for (const std::string& name : names) marks[table.at(name)] = true;
  return marks;
}

std::vector<InferredColumn> name_columns(const Table& table, const InferenceOptions& options) {
  const std::vector<bool> dropped = marks_of(table, options.drop);
  std::vector<InferredColumn> columns(table.columns());
  for (int64_t at = 0; at < table.columns(); ++at) {
    columns[at].column.name = table.names()[at];
    if (dropped[at]) columns[at].role = Role::dropped;
  }
  if (options.target.empty()) return columns;
  const int64_t target = table.at(options.target);
  if (dropped[target])
    fail(ErrorKind::invalid_argument, "The target {} cannot be dropped.", io::printable(options.target));
  columns[target].role = Role::target;
  return columns;
}

/// `distinct` is given for the columns of text.
void assign_roles(Table& table, std::vector<InferredColumn>& columns, const std::vector<int64_t>& distinct,
                  const std::vector<bool>& kept) {
  for (size_t at = 0; at < columns.size(); ++at) {
    InferredColumn& column = columns[at];
    if (column.role != Role::feature) continue;
    if (column.missing == table.rows()) {
      column.role = Role::empty;
      column.description = "no values";
    } else if (!kept[at] && is_identifier(column, distinct[at])) {
      column.role = Role::identifier;
    }
  }
  // In a table of x and y alone, an x of 1, 2, 3 is meant.
  if (std::ranges::count(columns, Role::feature, &InferredColumn::role) > 0) return;
  for (InferredColumn& column : columns) {
    if (column.role == Role::identifier && column.is_whole && !names_identifier(column.column.name)) {
      column.role = Role::feature;
    }
  }
}

}  // namespace

Inference infer_columns(Table& table, const InferenceOptions& options, ThreadPool& pool) {
  Inference result = {.columns = name_columns(table, options)};
  const std::vector<bool> as_text = marks_of(table, options.text);
  std::vector<int64_t> open;
  for (int64_t at = 0; at < table.columns(); ++at) {
    if (result.columns[at].role != Role::dropped && !as_text[at]) open.push_back(at);
  }
  std::vector<std::optional<Scan>> scans = scan_for_numbers(table, open, options.conventions, pool);
  std::vector<int64_t> distinct(table.columns());
  pool.for_each(table.columns(), [&](int64_t at) {
    if (result.columns[at].role == Role::dropped) return;
    if (scans[at]) scans[at] = values_of(std::move(*scans[at]), table, options.conventions);
    if (!scans[at]) distinct[at] = infer_text(table, at, options, as_text[at], result.columns[at]);
  });

  std::vector<Scan*> unsettled;
  for (std::optional<Scan>& scan : scans) {
    if (!scan) continue;
    if (scan->other >= 0) {
      fail(ErrorKind::invalid_data,
           "{}: \"{}\" stands among {}. Mend it, or pass --missing with this spelling, or --text or --drop with the "
           "column's name.",
           table.place(scan->other, scan->column), io::printable(table.cell(scan->other, scan->column)),
           scan->of_dates ? "dates" : "numbers");
    }
    unsettled.push_back(&*scan);
  }
  result.conventions = settle(table, unsettled, options.conventions);
  pool.for_each(table.columns(), [&](int64_t at) {
    InferredColumn& column = result.columns[at];
    if (scans[at]) take_values(*scans[at], column);
    column.missing = std::ranges::count_if(column.values, [](double value) { return std::isnan(value); });
  });
  assign_roles(table, result.columns, distinct, marks_of(table, options.keep));
  return result;
}

}  // namespace treadle::ml
