#pragma once

#include "treadle/ml/estimator.h"

namespace treadle::ml {

enum class Imputation { mean, median, most_frequent, constant };

struct ImputerOptions {
  Imputation strategy = Imputation::mean;
  double fill_value = 0;       // for `constant`, and for a column that has no value at all
  bool add_indicator = false;  // appends a column of 0 and 1 for each column that had a missing value at `fit`
};

/// Replaces missing values, column by column. It never drops a column. With nothing to replace or add, `transform`
/// returns a view of x.
class Imputer final : public Estimator {
 public:
  explicit Imputer(const ImputerOptions& options = {}) : options_(options) {}

  Traits traits() const override {
    return {.name = "imputer", .takes_missing = true, .transforms = true, .keeps_columns = !options_.add_indicator};
  }
  /// [features]
  const std::vector<double>& fills() const { return fills_; }

 private:
  std::unique_ptr<Estimator> unfitted_copy() const override { return std::make_unique<Imputer>(options_); }
  void bind_options(OptionList& list) override;
  void learn(const Examples& examples, ThreadPool& pool) override;
  void save_learned(State& state) const override;
  void load_learned(const State& state) override;
  Tensor transform_rows(const Matrix& x, ThreadPool& pool) const override;

  ImputerOptions options_;
  std::vector<double> fills_;
  std::vector<int64_t> missing_;  // [features], how many values each lacked at `fit`
};

}  // namespace treadle::ml
