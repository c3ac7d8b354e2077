#pragma once

#include <span>

#include "treadle/ml/estimator.h"

namespace treadle::ml {

enum class UnknownCategory { error, ignore };
enum class DropCategory { none, first, if_binary };

struct OneHotEncoderOptions {
  std::optional<std::vector<int64_t>> columns;              // all by default; the others pass through in their places
  UnknownCategory handle_unknown = UnknownCategory::error;  // `ignore` gives zeros
  DropCategory drop = DropCategory::none;
};

/// Turns a column of codes into a column of 0 and 1 for each code, in rising order. Missing is a category, the last.
class OneHotEncoder final : public Estimator {
 public:
  explicit OneHotEncoder(OneHotEncoderOptions options = {}) : options_(std::move(options)) {}

  Traits traits() const override { return {.name = "one-hot", .takes_missing = true, .transforms = true}; }
  /// For each column; empty where it passes through.
  const std::vector<std::vector<double>>& categories() const { return categories_; }
  /// For each column of the result, the column of `x` that it comes from.
  std::vector<int64_t> sources() const;

 private:
  std::unique_ptr<Estimator> unfitted_copy() const override { return std::make_unique<OneHotEncoder>(options_); }
  void bind_options(OptionList& list) override;
  void learn(const Examples& examples, ThreadPool& pool) override;
  void save_learned(State& state) const override;
  void load_learned(const State& state) override;
  Tensor transform_rows(const Matrix& x, ThreadPool& pool) const override;

  /// How many of its first categories get no column: 0 or 1.
  int64_t dropped(int64_t column) const;
  int64_t width(int64_t column) const;
  /// Which of the column's own results is 1, or a negative number for none.
  int64_t hot_place(int64_t row, int64_t column, double value) const;

  OneHotEncoderOptions options_;
  std::vector<std::vector<double>> categories_;
};

/// Numbers texts from 0 in the order of their bytes: labels for a classifier, or codes for `OneHotEncoder`.
class LabelEncoder {
 public:
  /// Learns the distinct ones. `classes()` is all of its state, and gives the same encoder again.
  LabelEncoder& fit(std::span<const std::string> labels);
  const std::vector<std::string>& classes() const { return classes_; }

  /// i64 [labels]. An unseen label is an error.
  Tensor transform(std::span<const std::string> labels) const;
  std::vector<std::string> inverse_transform(const Tensor& codes) const;

 private:
  void require_fitted() const;

  std::vector<std::string> classes_;
};

}  // namespace treadle::ml
