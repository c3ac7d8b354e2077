// Finds out what each column of a table holds.
#pragma once

#include <string>
#include <vector>

#include "treadle/base/thread_pool.h"
#include "treadle/ml/table/column.h"

namespace treadle::ml {

/// Columns are given by their names.
struct InferenceOptions {
  std::string target;             // may be empty; it has a value in every row
  std::vector<std::string> drop;  // not read at all
  std::vector<std::string> keep;  // used even if they look like identifiers
  std::vector<std::string> text;  // categories, whatever their cells look like
  Conventions conventions;
  int64_t most_categories = 64;  // the rarer ones share a code; the target has no such limit
};

enum class Role { feature, target, dropped, identifier, empty };

struct InferredColumn : ColumnValues {
  Role role = Role::feature;
  std::string description;  // "number in $, with thousands separators"
  int64_t missing = 0;
  bool is_whole = false;  // plain whole numbers
};

struct Inference {
  std::vector<InferredColumn> columns;  // one for each of the table's
  Conventions conventions;              // as given or shown
};

Inference infer_columns(Table& table, const InferenceOptions& options, ThreadPool& pool);

}  // namespace treadle::ml
