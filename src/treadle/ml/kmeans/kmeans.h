#pragma once

#include "treadle/ml/estimator.h"

namespace treadle::ml {

enum class KMeansStart { plus_plus, random };

struct KMeansOptions {
  int clusters = 8;
  KMeansStart init = KMeansStart::plus_plus;
  std::optional<int> starts;  // the best is kept; by default 1, or 10 from random rows
  int max_iterations = 300;
  double tolerance = 1e-4;  // on the centers' squared movement, over the mean variance of the columns
  uint64_t seed = 0;
};

/// Lloyd's algorithm. `predict` gives the nearest center, `transform` the distance to each, and `score` minus the sum
/// of the squared distances to the nearest.
class KMeans final : public Estimator {
 public:
  explicit KMeans(const KMeansOptions& options = {}) : options_(options) {}

  Traits traits() const override {
    return {.name = "kmeans", .task = Task::cluster, .transforms = true, .wants_scaling = true};
  }
  /// [clusters, features]
  const std::vector<double>& centers() const { return centers_; }
  /// The sum of the training rows' squared distances to their centers.
  double inertia() const { return inertia_; }
  int iterations() const { return iterations_; }

 private:
  std::unique_ptr<Estimator> unfitted_copy() const override { return std::make_unique<KMeans>(options_); }
  void bind_options(OptionList& list) override;
  void learn(const Examples& examples, ThreadPool& pool) override;
  void save_learned(State& state) const override;
  void load_learned(const State& state) override;
  std::vector<double> predict_rows(const Matrix& x, ThreadPool& pool) const override;
  Tensor transform_rows(const Matrix& x, ThreadPool& pool) const override;
  double score_rows(const Matrix& x, ThreadPool& pool) const override;

  KMeansOptions options_;
  std::vector<double> centers_;
  std::vector<double> origin_;  // the training rows' mean
  double inertia_ = 0;
  int iterations_ = 0;
};

}  // namespace treadle::ml
