// Scalers map each column by a line. They ignore missing values at `fit` and hand them on, keep f32 as f32, and leave a
// constant column's scale at 1.
#pragma once

#include "treadle/ml/estimator.h"

namespace treadle::ml {

/// (x - center) / scale
class Scaler : public Estimator {
 public:
  const std::vector<double>& centers() const { return centers_; }
  const std::vector<double>& scales() const { return scales_; }
  Tensor inverse_transform(const Tensor& x) const;

 protected:
  static Traits traits_named(std::string name);
  void set_lines(std::vector<double> centers, std::vector<double> scales);
  Tensor transform_rows(const Matrix& x, ThreadPool& pool) const override;

 private:
  void save_learned(State& state) const override;
  void load_learned(const State& state) override;

  std::vector<double> centers_;
  std::vector<double> scales_;
};

struct StandardScalerOptions {
  bool with_mean = true;
  bool with_std = true;
};

/// To a mean of 0 and a standard deviation of 1.
class StandardScaler final : public Scaler {
 public:
  explicit StandardScaler(const StandardScalerOptions& options = {}) : options_(options) {}
  Traits traits() const override { return traits_named("standard-scaler"); }

 private:
  std::unique_ptr<Estimator> unfitted_copy() const override { return std::make_unique<StandardScaler>(options_); }
  void bind_options(OptionList& list) override;
  void learn(const Examples& examples, ThreadPool& pool) override;

  StandardScalerOptions options_;
};

struct MinMaxScalerOptions {
  std::pair<double, double> feature_range{0, 1};
  bool clip = false;  // holds new values within the range
};

/// The least and the greatest value become the ends of a range.
class MinMaxScaler final : public Scaler {
 public:
  explicit MinMaxScaler(const MinMaxScalerOptions& options = {}) : options_(options) {}
  Traits traits() const override { return traits_named("min-max-scaler"); }

 private:
  std::unique_ptr<Estimator> unfitted_copy() const override { return std::make_unique<MinMaxScaler>(options_); }
  void bind_options(OptionList& list) override;
  void learn(const Examples& examples, ThreadPool& pool) override;
  Tensor transform_rows(const Matrix& x, ThreadPool& pool) const override;

  MinMaxScalerOptions options_;
};

struct RobustScalerOptions {
  bool with_centering = true;
  bool with_scaling = true;
  std::pair<double, double> quantile_range{25, 75};  // percent
};

/// By the median and the distance between two quantiles, which outliers hardly move.
class RobustScaler final : public Scaler {
 public:
  explicit RobustScaler(const RobustScalerOptions& options = {}) : options_(options) {}
  Traits traits() const override { return traits_named("robust-scaler"); }

 private:
  std::unique_ptr<Estimator> unfitted_copy() const override { return std::make_unique<RobustScaler>(options_); }
  void bind_options(OptionList& list) override;
  void learn(const Examples& examples, ThreadPool& pool) override;

  RobustScalerOptions options_;
};

}  // namespace treadle::ml
