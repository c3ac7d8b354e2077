// What a model knows of a table's column, and how its cells become numbers.
#pragma once

#include <string>
#include <vector>

#include "treadle/base/json.h"
#include "treadle/core/tensor.h"
#include "treadle/ml/table/scan.h"

namespace treadle::ml {

enum class ColumnKind { number, date, boolean, category };

struct Column {
  std::string name;
  ColumnKind kind = ColumnKind::number;
  /// A category's code is its place here. A boolean has its spellings of false and true.
  std::vector<std::string> labels;
  bool has_rest = false;  // rare and unseen categories share the code after the last label's
  std::string unit;       // of its numbers, where the cells showed one

  /// A date gives its days since 1970, its month and its weekday.
  int64_t width() const { return kind == ColumnKind::date ? 3 : 1; }

  Json to_json() const;
  static Column from_json(const Json& json);
};

/// A column's number, days, 0 or 1, or code, for each row. NaN is a missing value.
struct ColumnValues {
  Column column;
  std::vector<double> values;
};

/// f64 [rows, the sum of the widths], as host data.
Tensor feature_matrix(const std::vector<const ColumnValues*>& columns);

/// The values of known columns in a new table, found by name. An unseen category gets a code that no label has, and a
/// note. A cell that does not suit its column is an error.
std::vector<ColumnValues> read_columns(Table& table, const std::vector<Column>& columns, const Conventions& given,
                                       const Conventions& remembered);

}  // namespace treadle::ml
