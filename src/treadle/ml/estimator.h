#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/ml/matrix.h"
#include "treadle/ml/options.h"

namespace treadle {
class ThreadPool;
}

namespace treadle::ml {

struct State;

enum class Task { classify, regress, cluster, transform };

/// "classify", ...
std::string_view name(Task task);
inline bool is_supervised(Task task) { return task == Task::classify || task == Task::regress; }

/// What a kind of estimator is and does.
struct Traits {
  std::string name;  // in the registry
  Task task = Task::transform;
  bool takes_missing = false;      // NaN in x
  bool has_probabilities = false;  // for a classifier
  bool transforms = false;
  bool needs_two_classes = false;
  bool wants_scaling = false;  // columns with large values would outweigh the others
  bool keeps_columns = false;  // each column that `transform` gives stands for the same one of x
};

/// Training data that has passed the checks.
struct Examples {
  Matrix x;                     // at least one row and one column; finite, or NaN where the traits allow
  std::vector<double> y;        // [rows], finite; empty unless the task is supervised
  std::vector<int32_t> labels;  // [rows], each row's place in `classes()`; empty unless it classifies
};

/// Options at construction, data at `fit`. `x` is [rows, columns] and `y` is [rows], as host data or on the CPU, with
/// NaN for a missing value. Results are host data, and never depend on the number of threads. Several threads may call
/// the const functions at once.
class Estimator {
 public:
  virtual ~Estimator() = default;

  virtual Traits traits() const = 0;
  Task task() const { return traits().task; }

  /// Replaces whatever it had learned. Labels may be any numbers. Data that fails the checks leaves it as it was.
  Estimator& fit(const Tensor& x, const Tensor& y = {});
  /// f64 [rows]: labels, values or the numbers of clusters.
  Tensor predict(const Tensor& x) const;
  /// f64 [rows, classes]
  Tensor predict_probabilities(const Tensor& x) const;
  /// Higher is better: accuracy for a classifier, R² for a regressor, and otherwise what the estimator says.
  double score(const Tensor& x, const Tensor& y = {}) const;
  /// [rows, new columns]
  Tensor transform(const Tensor& x) const;
  Tensor fit_transform(const Tensor& x, const Tensor& y = {}) { return fit(x, y).transform(x); }
  /// Each column's share, summing to 1 (or all 0). Empty where the method has none: see `permutation_importance`.
  std::vector<double> feature_importances() const;

  bool fitted() const { return fitted_; }
  /// The width of `x`. This and `classes` are set before `learn` and `load_learned` are called.
  int64_t features() const { return features_; }
  /// A classifier's labels, sorted.
  const std::vector<double>& classes() const { return classes_; }
  /// What the last `fit` wants its caller to know, such as that it did not converge.
  const std::vector<std::string>& warnings() const { return warnings_; }

  /// By scikit-learn's name. It forgets what it had learned.
  Estimator& set_option(std::string_view name, std::string_view value);
  Estimator& set_options(const Settings& settings);
  Settings settings() const;
  /// Sets each `random_state` that it has, which may be none.
  Estimator& set_seed(uint64_t seed);
  /// 0, the default, is one for each core.
  Estimator& set_threads(int threads);
  int threads() const { return threads_; }

  /// An unfitted estimator with the same options and threads.
  std::unique_ptr<Estimator> clone() const;

  /// Its kind, its options and what it learned. `restore_estimator` is the inverse.
  State save() const;
  /// Takes the options and the learning from the state of an estimator of this kind.
  void load(const State& state);

 protected:
  Estimator() = default;
  Estimator(const Estimator&) = default;
  Estimator& operator=(const Estimator&) = default;

  // An estimator writes these five, and those below that its traits promise. All input has been checked.
  virtual std::unique_ptr<Estimator> unfitted_copy() const = 0;
  virtual void bind_options(OptionList& list) = 0;
  virtual void learn(const Examples& examples, ThreadPool& pool) = 0;
  virtual void save_learned(State& state) const = 0;
  virtual void load_learned(const State& state) = 0;

  /// [rows]. A classifier gives places in `classes()`; its default is the likeliest class, the first among equals.
  virtual std::vector<double> predict_rows(const Matrix& x, ThreadPool& pool) const;
  /// [rows, classes]
  virtual std::vector<double> probabilities_of_rows(const Matrix& x, ThreadPool& pool) const;
  virtual Tensor transform_rows(const Matrix& x, ThreadPool& pool) const;
  /// The score of a task without targets.
  virtual double score_rows(const Matrix& x, ThreadPool& pool) const;
  /// [features], not negative, in any unit.
  virtual std::vector<double> importances() const { return {}; }
  virtual void threads_changed() {}

  void forget() { fitted_ = false; }
  void warn(std::string text) { warnings_.push_back(std::move(text)); }
  void require_fitted() const;
  /// How many threads to give to `rows` rows.
  int workers_for(int64_t rows) const;
  /// `x` for a fitted estimator, checked as in `predict`.
  Matrix checked(const Tensor& x, ThreadPool& pool) const;
  /// The options of a part, such as a pipeline's step.
  static OptionList options_of(Estimator& estimator);

 private:
  bool fitted_ = false;
  int threads_ = 0;
  int64_t features_ = 0;
  std::vector<double> classes_;
  std::vector<std::string> warnings_;
};

}  // namespace treadle::ml
