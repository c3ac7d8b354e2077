#pragma once

#include "treadle/ml/estimator.h"

namespace treadle::ml {

struct Spectrum;

/// `automatic` takes the covariance for a tall table, `randomized` for a few components of a large one that is not,
/// and otherwise the full SVD.
enum class PcaSolver { automatic, full, covariance, randomized };

struct PcaOptions {
  /// A count, or a share below 1 of the variance to keep. By default all.
  std::optional<double> components;
  bool whiten = false;  // scales each result to a variance of 1
  PcaSolver solver = PcaSolver::automatic;
  std::optional<int> iterated_power;  // this and the rest are for `randomized`
  int oversamples = 10;
  uint64_t seed = 0;
};

/// Principal components, each with its largest entry positive. `score` is the rows' mean log-likelihood under
/// probabilistic PCA.
class Pca final : public Estimator {
 public:
  explicit Pca(const PcaOptions& options = {}) : options_(options) {}

  Traits traits() const override { return {.name = "pca", .transforms = true, .wants_scaling = true}; }
  /// [components, features]
  const std::vector<double>& components() const { return components_; }
  const std::vector<double>& means() const { return means_; }
  const std::vector<double>& explained_variances() const { return variances_; }
  std::vector<double> explained_variance_ratios() const;
  /// f64 [rows, features], from [rows, components].
  Tensor inverse_transform(const Tensor& scores) const;

 private:
  std::unique_ptr<Estimator> unfitted_copy() const override { return std::make_unique<Pca>(options_); }
  void bind_options(OptionList& list) override;
  void learn(const Examples& examples, ThreadPool& pool) override;
  void save_learned(State& state) const override;
  void load_learned(const State& state) override;
  Tensor transform_rows(const Matrix& x, ThreadPool& pool) const override;
  double score_rows(const Matrix& x, ThreadPool& pool) const override;

  PcaSolver chosen_solver(const Matrix& x) const;
  /// Sets the means and the total variance. The values are sums of squares.
  Spectrum decompose(const Matrix& x, ThreadPool& pool);
  Spectrum iterate_subspace(const Matrix& x, ThreadPool& pool) const;
  size_t kept_count(const std::vector<double>& variances, size_t most) const;
  /// What whitening divides a component's result by.
  double unit(size_t component) const;

  PcaOptions options_;
  std::vector<double> components_;
  std::vector<double> means_;
  std::vector<double> variances_;
  double total_variance_ = 0;
  double noise_variance_ = 0;  // the mean of those that were not kept
};

}  // namespace treadle::ml
