// A whole column read as numbers or as dates, under the convention that the file shows.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "treadle/io/table.h"

namespace treadle::ml {

/// What a user says of a file. What is absent is found from its cells.
struct Conventions {
  std::optional<bool> decimal_comma;
  std::optional<bool> month_first;
  std::vector<std::string> missing;      // spellings beside the usual ones
  std::vector<std::string> not_missing;  // usual ones that are values here, such as "NA" for North America

  bool is_missing(std::string_view text) const;
};

/// Each row named here is the first of its kind, or -1.
struct Scan {
  int64_t column = 0;
  bool of_dates = false;
  std::vector<double> values;  // NaN where a cell is missing or something else
  int64_t read = 0;
  int64_t others = 0;                         // neither read nor missing
  std::vector<std::string_view> other_texts;  // the first few that differ
  std::string_view unit;
  bool is_grouped = false;

  int64_t other = -1;
  int64_t only_first = -1;  // it can be read under the first convention alone
  int64_t only_second = -1;
  int64_t ambiguous = -1;  // the conventions give it different values
  int64_t other_unit = -1;
  int64_t leading_zero = -1;
  int64_t infinite = -1;
};

struct ScanOptions {
  bool of_dates = false;
  bool second_convention = false;
  bool may_give_up = false;  // once it is plain that the column holds something else
};

Scan scan_column(const Table& table, int64_t column, const Conventions& conventions, const ScanOptions& options);
/// The same for several columns, in one pass over the rows.
std::vector<Scan> scan_columns(const Table& table, std::span<const int64_t> columns, const Conventions& conventions,
                               const ScanOptions& options);

/// Makes each scan's values final. A cell that cannot be read is an error, and so is a column whose convention follows
/// from nothing: not `given`, nor its cells, nor the other columns, nor `remembered`. Returns what the cells showed.
Conventions settle(Table& table, const std::vector<Scan*>& scans, const Conventions& given,
                   const Conventions& remembered = {});

}  // namespace treadle::ml
