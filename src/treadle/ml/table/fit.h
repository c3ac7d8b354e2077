// From a table as it was saved to a fitted, assessed model.
//
//   Table table = read_table("sales.csv");
//   ml::fit_table(table, {.algorithm = "boosting", .columns = {.target = "churned"}}).model.save("churn.apr");
#pragma once

#include "treadle/ml/table/assessment.h"
#include "treadle/ml/table/inference.h"
#include "treadle/ml/table/table_model.h"

namespace treadle::ml {

struct FitOptions {
  std::string algorithm;  // a name in the registry
  InferenceOptions columns;
  std::optional<Task> task;  // otherwise it follows from the target
  Settings settings;
  int folds = 0;  // 0 holds a fifth of the rows out once
  bool keep_totals = false;
  bool scale = true;  // where the method needs it
  uint64_t seed = 0;
  int threads = 0;
};

struct TableFit {
  TableModel model;  // fitted on all rows
  std::string source;
  std::string algorithm;
  std::string task_reason;              // "its values are text"; empty without a target
  std::vector<InferredColumn> columns;  // without their values
  std::vector<std::string> steps;       // what is done to the columns, in words
  std::vector<std::string> notes;
  int64_t rows = 0;
  Assessment assessment;  // its importances are those of the model's inputs
  double fit_ms = 0;      // of the last fit
};

/// Takes totals, and rows without a target, out of `table`.
TableFit fit_table(Table& table, const FitOptions& options);

}  // namespace treadle::ml
