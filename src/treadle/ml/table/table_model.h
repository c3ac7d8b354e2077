#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "treadle/ml/estimator.h"
#include "treadle/ml/table/column.h"

namespace treadle::ml {

struct PredictOptions {
  Conventions conventions;
  bool probabilities = false;
};

/// A row of values for each row of a table.
struct Predictions {
  /// "prediction", then "probability_LABEL" for each class; or "cluster"; or "component_1" and so on.
  std::vector<std::string> names;
  std::vector<double> values;       // [rows, names]
  std::vector<std::string> labels;  // where the target is text or boolean, the first column holds places here

  int64_t rows() const { return std::ssize(values) / std::ssize(names); }
  /// A label as it was written, or the shortest text of a number.
  std::string text(int64_t row, size_t column) const;
  /// `predictions` with an item for each row, `probabilities` with an object for each where there are any, and `notes`.
  Json to_json(const std::vector<std::string>& notes) const;
};

/// A fitted pipeline with the columns that it reads. `fit_table` makes one. Several threads may predict at once.
class TableModel {
 public:
  /// `conventions` settle a later table whose own cells do not.
  TableModel(std::vector<Column> inputs, std::optional<Column> target, Conventions conventions,
             std::shared_ptr<const Estimator> estimator);

  /// A file of `save`; or of `save_estimator` alone, whose columns are then numbers named x0, x1 and so on.
  static TableModel load(const std::filesystem::path& path, int threads = 0);
  void save(const std::filesystem::path& path) const;

  /// Finds its columns by name and ignores the others. What it assumes goes into the table's notes.
  Predictions predict(Table& table, const PredictOptions& options = {}) const;

  const std::vector<Column>& inputs() const { return inputs_; }
  const Estimator& estimator() const { return *estimator_; }
  /// A classifier's labels as they were written, in the order of its probabilities.
  std::vector<std::string> class_names() const;

 private:
  std::vector<Column> inputs_;
  std::optional<Column> target_;
  Conventions conventions_;
  std::shared_ptr<const Estimator> estimator_;
};

/// Whether `path` is an .apr file of a fitted estimator, as against a language model.
bool is_table_model(const std::filesystem::path& path);

}  // namespace treadle::ml
