#include "treadle/ml/table/column.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <unordered_map>

#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/io/file_names.h"
#include "treadle/ml/matrix.h"
#include "treadle/ml/table/spelling.h"

namespace treadle::ml {
namespace {

constexpr std::string_view kind_names[] = {"number", "date", "boolean", "category"};

void put_date(double days, double* out) {
  namespace time = std::chrono;
  out[0] = out[1] = out[2] = days;
  if (std::isnan(days)) return;
  const time::sys_days day(time::days(static_cast<int64_t>(std::floor(days))));
  out[1] = static_cast<unsigned>(time::year_month_day(day).month());
  out[2] = time::weekday(day).iso_encoding();
}

std::vector<double> read_booleans(const Table& table, int64_t column, const Conventions& conventions) {
  std::vector<double> values;
  for (int64_t row = 0; row < table.rows(); ++row) {
    const std::string_view text = table.cell(row, column);
    const std::optional<bool> value = text == "0" || text == "1" ? text == "1" : read_boolean(text);
    if (!value && !conventions.is_missing(text)) {
      fail(ErrorKind::invalid_data, "{}: \"{}\" is neither true nor false, as the column's values must be.",
           table.place(row, column), io::printable(text));
    }
    values.push_back(conventions.is_missing(text) ? NAN : *value);
  }
  return values;
}

/// What is left of a label after a trip through a spreadsheet: "North" is "north", and "02134" is "2134".
std::string loose_label(std::string_view text) {
  const Readings number = read_number(text);
  return number.first && number.unit.empty() ? formatted("{}", *number.first) : lower_case(text);
}

std::vector<double> read_categories(Table& table, int64_t at, const Column& column, const Conventions& conventions) {
  const auto unseen_code = static_cast<double>(column.labels.size());
  std::unordered_map<std::string_view, double> exact;
  std::unordered_map<std::string, double> loose;
  for (size_t code = 0; code < column.labels.size(); ++code) {
    exact[column.labels[code]] = static_cast<double>(code);
    const auto [entry, is_new] = loose.emplace(loose_label(column.labels[code]), code);
    if (!is_new) entry->second = unseen_code;
  }
  std::vector<double> values;
  std::vector<int64_t> unseen;
  for (int64_t row = 0; row < table.rows(); ++row) {
    const std::string_view text = table.cell(row, at);
    if (const auto known = exact.find(text); known != exact.end()) {
      values.push_back(known->second);
    } else if (conventions.is_missing(text)) {
      values.push_back(NAN);
    } else {
      const auto alike = loose.find(loose_label(text));
      values.push_back(alike != loose.end() ? alike->second : unseen_code);
      if (values.back() == unseen_code) unseen.push_back(row);
    }
  }
  if (!unseen.empty()) {
    table.note(formatted("{}: \"{}\" is {} category, and counts as {}. The column has {} such.",
                         table.place(unseen[0], at), io::printable(table.cell(unseen[0], at)),
                         column.has_rest ? "a rare or unseen" : "an unseen",
                         column.has_rest ? "one of the rare ones" : "none of the known ones", unseen.size()));
  }
  return values;
}

/// A workbook or a program gives 15% as 0.15, so a bare number is taken as it is.
void check_unit(Table& table, const Scan& scan, const Column& column) {
  const bool clashes =
      !scan.unit.empty() && scan.unit != column.unit && !(column.unit.empty() && is_known_unit(scan.unit));
  const bool is_bare_share = scan.unit.empty() && column.unit == "%";
  for (int64_t row = 0; row < table.rows() && (clashes || is_bare_share); ++row) {
    const std::string_view text = table.cell(row, scan.column);
    if (clashes && !read_number(text).unit.empty()) {
      fail(ErrorKind::invalid_data, "{}: \"{}\" is in {}, but the model was fitted on {}.",
           table.place(row, scan.column), io::printable(text), io::printable(scan.unit),
           column.unit.empty() ? "bare numbers" : io::printable(column.unit));
    }
    if (is_bare_share && std::abs(scan.values[row]) > 1) {
      return table.note(
          formatted("{}: the model was fitted on percentages, so {} counts as {:g}%. Write {}% if that is meant.",
                    table.place(row, scan.column), io::printable(text), 100 * scan.values[row], io::printable(text)));
    }
  }
}

void require_columns(const Table& table, const std::vector<Column>& columns) {
  std::vector<std::string> absent;
  for (const Column& column : columns) {
    if (!table.find(column.name)) absent.push_back(formatted("\"{}\"", io::printable(column.name)));
  }
  if (absent.size() == 1) {
    for (const Column& column : columns) table.at(column.name);
  }
  if (!absent.empty()) {
    fail(ErrorKind::invalid_data, "{} lacks the columns {}, which the model needs.", table.source(),
         io::printable_list(absent));
  }
}

}  // namespace

Json Column::to_json() const {
  return Json::Object{{"name", name},
                      {"kind", kind_names[static_cast<size_t>(kind)]},
                      {"labels", Json::array_of(labels)},
                      {"has_rest", has_rest},
                      {"unit", unit}};
}

Column Column::from_json(const Json& json) {
  const std::string& kind = json.at("kind").string("A column's kind");
  const auto* known = std::ranges::find(kind_names, kind);
  if (known == std::end(kind_names)) fail(ErrorKind::invalid_data, "\"{}\" is no kind of column.", io::printable(kind));
  Column column = {.name = json.at("name").string("A column's name"),
                   .kind = static_cast<ColumnKind>(known - std::begin(kind_names)),
                   .has_rest = json.at("has_rest").boolean("has_rest")};
  if (const Json* unit = json.find("unit")) column.unit = unit->string("unit");
  for (const Json& label : json.at("labels").array("labels")) column.labels.push_back(label.string("A label"));
  return column;
}

Tensor feature_matrix(const std::vector<const ColumnValues*>& columns) {
  int64_t width = 0;
  for (const ColumnValues* source : columns) width += source->column.width();
  const int64_t rows = std::ssize(columns.at(0)->values);
  Tensor matrix = Tensor::on_host({{rows, width}, DType::f64});
  double* out = elements<double>(matrix);
  for (int64_t row = 0; row < rows; ++row) {
    for (const ColumnValues* source : columns) {
      *out = source->values[row];
      if (source->column.kind == ColumnKind::date) put_date(*out, out);
      out += source->column.width();
    }
  }
  return matrix;
}

std::vector<ColumnValues> read_columns(Table& table, const std::vector<Column>& columns, const Conventions& given,
                                       const Conventions& remembered) {
  require_columns(table, columns);
  Conventions conventions = given;
  conventions.missing.insert(conventions.missing.end(), remembered.missing.begin(), remembered.missing.end());
  std::vector<ColumnValues> result(columns.size());
  std::vector<Scan> scans(columns.size());
  std::vector<Scan*> unsettled;
  for (size_t i = 0; i < columns.size(); ++i) {
    const Column& column = result[i].column = columns[i];
    const int64_t at = table.at(column.name);
    if (column.kind == ColumnKind::boolean) {
      scans[i].values = read_booleans(table, at, conventions);
    } else if (column.kind == ColumnKind::category) {
      scans[i].values = read_categories(table, at, column, conventions);
    } else {
      scans[i] = scan_column(table, at, conventions, {.of_dates = column.kind == ColumnKind::date});
      unsettled.push_back(&scans[i]);
    }
  }
  settle(table, unsettled, conventions, remembered);
  for (size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].kind == ColumnKind::number) check_unit(table, scans[i], columns[i]);
    result[i].values = std::move(scans[i].values);
  }
  return result;
}

}  // namespace treadle::ml
