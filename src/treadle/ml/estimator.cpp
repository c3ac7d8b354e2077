#include "treadle/ml/estimator.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "treadle/base/format.h"
#include "treadle/base/system.h"
#include "treadle/ml/chunks.h"
#include "treadle/ml/metrics.h"
#include "treadle/ml/state.h"
#include "treadle/ml/statistics.h"
#include "treadle/sci/dense.h"

namespace treadle::ml {
namespace {

void check_values(const Matrix& x, const Traits& traits, ThreadPool& pool) {
  if (all_finite(x, traits.takes_missing, pool)) return;
  for (int64_t i = 0; i < x.rows() * x.columns(); ++i) {
    const int64_t row = i / x.columns();
    const int64_t column = i % x.columns();
    const double value = x.at(row, column);
    if (std::isinf(value)) {
      fail(ErrorKind::invalid_data, "{}: x is infinite in row {}, column {}. Values must be finite.", traits.name, row,
           column);
    }
    if (std::isnan(value) && !traits.takes_missing) {
      fail(ErrorKind::invalid_data, "{}: x is missing (NaN) in row {}, column {}. Put an imputer before it.",
           traits.name, row, column);
    }
  }
}

std::vector<double> targets_of(const Tensor& y, int64_t rows, const std::string& name) {
  if (!y.defined()) fail(ErrorKind::invalid_argument, "{} needs a target y for each row of x.", name);
  std::vector<double> targets = to_column(y, name + ": y");
  if (std::ssize(targets) != rows) {
    fail(ErrorKind::invalid_argument, "{}: x has {} rows, but y has {}.", name, rows, targets.size());
  }
  return targets;
}

int64_t rows_of(const Tensor& x) { return x.defined() && x.rank() > 0 ? x.size(0) : 0; }

[[noreturn]] void fail_to(const Traits& traits, std::string_view action) {
  fail(ErrorKind::unsupported, "{} ({}) does not {}.", traits.name, name(traits.task), action);
}

}  // namespace

std::string_view name(Task task) {
  constexpr std::array<std::string_view, 4> names{"classify", "regress", "cluster", "transform"};
  return names.at(static_cast<size_t>(task));
}

Estimator& Estimator::fit(const Tensor& x, const Tensor& y) {
  options_of(*this).check();
  const Traits kind = traits();
  Examples examples{.x = Matrix(x, kind.name + ": x")};
  if (x.count() == 0) {
    fail(ErrorKind::invalid_argument, "{}: x is {}, but needs at least one row and one column.", kind.name,
         to_string(x));
  }
  ThreadPool pool(workers_for(examples.x.rows()));
  check_values(examples.x, kind, pool);
  if (is_supervised(kind.task)) examples.y = targets_of(y, examples.x.rows(), kind.name);
  std::vector<double> classes;
  if (kind.task == Task::classify) {
    classes = distinct(examples.y);
    if (classes.size() < 2 && kind.needs_two_classes) {
      fail(ErrorKind::invalid_data, "{} needs at least two classes, but y has only one class.", kind.name);
    }
    examples.labels = places_in(classes, examples.y);
  }
  fitted_ = false;
  features_ = examples.x.columns();
  classes_ = std::move(classes);
  warnings_.clear();
  learn(examples, pool);
  fitted_ = true;
  return *this;
}

Tensor Estimator::predict(const Tensor& x) const {
  if (task() == Task::transform) fail_to(traits(), "predict");
  ThreadPool pool(workers_for(rows_of(x)));
  std::vector<double> values = predict_rows(checked(x, pool), pool);
  if (task() == Task::classify) {
    for (double& value : values) value = classes_.at(static_cast<size_t>(value));
  }
  return host_tensor(values);
}

Tensor Estimator::predict_probabilities(const Tensor& x) const {
  if (!traits().has_probabilities) fail_to(traits(), "give probabilities");
  ThreadPool pool(workers_for(rows_of(x)));
  return host_tensor(probabilities_of_rows(checked(x, pool), pool), {rows_of(x), std::ssize(classes_)});
}

double Estimator::score(const Tensor& x, const Tensor& y) const {
  if (is_supervised(task())) {
    const Tensor predicted = predict(x);
    const Tensor truth = host_tensor(targets_of(y, rows_of(x), traits().name));
    return task() == Task::classify ? accuracy(truth, predicted) : r2_score(truth, predicted);
  }
  ThreadPool pool(workers_for(rows_of(x)));
  const Matrix rows = checked(x, pool);
  if (rows.rows() == 0) fail(ErrorKind::invalid_argument, "{}: a score needs at least one row.", traits().name);
  return score_rows(rows, pool);
}

Tensor Estimator::transform(const Tensor& x) const {
  if (!traits().transforms) fail_to(traits(), "transform");
  ThreadPool pool(workers_for(rows_of(x)));
  return transform_rows(checked(x, pool), pool);
}

std::vector<double> Estimator::feature_importances() const {
  require_fitted();
  std::vector<double> shares = importances();
  if (const double total = std::accumulate(shares.begin(), shares.end(), 0.0); total > 0) {
    for (double& share : shares) share /= total;
  }
  return shares;
}

Estimator& Estimator::set_option(std::string_view name, std::string_view value) {
  OptionList list = options_of(*this);
  // Scripts pass these two to any method. A method that draws nothing has no use for a seed, but checks it.
  std::optional<int> jobs;
  uint64_t unused_seed = 0;
  if (name == "n_jobs") list.add("n_jobs", jobs, {.low = -1, .high = ThreadPool::max_workers});
  if (name == "random_state" && std::ranges::count(list.options(), name, &OptionList::Option::name) == 0) {
    list.add_seed(unused_seed);
  }
  list.set(name, value);
  if (name == "n_jobs") set_threads(std::max(jobs.value_or(0), 0));
  fitted_ = false;
  return *this;
}

Estimator& Estimator::set_options(const Settings& settings) {
  for (const auto& [name, value] : settings) set_option(name, value);
  return *this;
}

// The list could write to the fields, but here it only reads them.
Settings Estimator::settings() const { return options_of(const_cast<Estimator&>(*this)).settings(); }

Estimator& Estimator::set_seed(uint64_t seed) {
  for (const auto& [name, value] : settings()) {
    if (name.ends_with("random_state")) set_option(name, std::to_string(seed));
  }
  return *this;
}

Estimator& Estimator::set_threads(int threads) {
  if (threads < 0 || threads > ThreadPool::max_workers) {
    fail(ErrorKind::invalid_argument, "The number of threads must be from 1 to {}, or 0 for one on each core, not {}.",
         ThreadPool::max_workers, threads);
  }
  threads_ = threads;
  threads_changed();
  return *this;
}

std::unique_ptr<Estimator> Estimator::clone() const {
  std::unique_ptr<Estimator> copy = unfitted_copy();
  copy->fitted_ = false;
  copy->threads_ = threads_;
  return copy;
}

State Estimator::save() const {
  require_fitted();
  Json::Object options;
  for (const auto& [name, value] : settings()) options.emplace_back(name, value);
  State state{.values = Json::Object{{"name", traits().name},
                                     {"task", name(task())},
                                     {"options", std::move(options)},
                                     {"features", features_},
                                     {"warnings", Json::array_of(warnings_)}}};
  if (task() == Task::classify) state.put("classes", classes_);
  State learned;
  save_learned(learned);
  state.put_part("learned", learned);
  return state;
}

void Estimator::load(const State& state) {
  fitted_ = false;
  if (const std::string& kind = state.values.at("name").string("name"); kind != traits().name) {
    fail(ErrorKind::invalid_data, "{} cannot load the state of {}.", traits().name, kind);
  }
  for (const auto& [name, value] : state.values.at("options").object("options")) set_option(name, value.string(name));
  features_ = state.values.at("features").integer("features");
  const bool classifies = state.values.at("task").string("task") == name(Task::classify);
  classes_ = classifies ? state.get<double>("classes") : std::vector<double>{};
  if (features_ < 1 || classifies == classes_.empty() || !sci::all_finite(classes_) || distinct(classes_) != classes_) {
    fail(ErrorKind::invalid_data, "{}: the saved width or classes are impossible.", traits().name);
  }
  warnings_.clear();
  for (const Json& warning : state.values.at("warnings").array("warnings")) warn(warning.string("a warning"));
  load_learned(state.part("learned"));
  if (const std::string& saved = state.values.at("task").string(); saved != name(task())) {
    fail(ErrorKind::invalid_data, "{} ({}) cannot load a state for \"{}\".", traits().name, name(task()), saved);
  }
  fitted_ = true;
}

std::vector<double> Estimator::predict_rows(const Matrix& x, ThreadPool& pool) const {
  const std::vector<double> probabilities = probabilities_of_rows(x, pool);
  const int64_t width = std::ssize(classes_);
  std::vector<double> places(x.rows());
  for (int64_t row = 0; row < x.rows(); ++row) {
    const double* first = probabilities.data() + row * width;
    places[row] = static_cast<double>(std::max_element(first, first + width) - first);
  }
  return places;
}

std::vector<double> Estimator::probabilities_of_rows(const Matrix& /*x*/, ThreadPool& /*pool*/) const {
  fail_to(traits(), "give probabilities");
}

Tensor Estimator::transform_rows(const Matrix& /*x*/, ThreadPool& /*pool*/) const { fail_to(traits(), "transform"); }

double Estimator::score_rows(const Matrix& /*x*/, ThreadPool& /*pool*/) const { fail_to(traits(), "have a score"); }

void Estimator::require_fitted() const {
  if (!fitted_) fail(ErrorKind::invalid_argument, "{} is not fitted. Call `fit` first.", traits().name);
}

int Estimator::workers_for(int64_t rows) const {
  static const int cores = available_cores();
  return static_cast<int>(std::clamp<int64_t>(rows / 16, 1, threads_ == 0 ? cores : threads_));
}

Matrix Estimator::checked(const Tensor& x, ThreadPool& pool) const {
  require_fitted();
  const Traits kind = traits();
  Matrix matrix(x, kind.name + ": x");
  if (matrix.columns() != features_) {
    fail(ErrorKind::invalid_argument, "{}: x has {} columns, but it was fitted on {}.", kind.name, matrix.columns(),
         features_);
  }
  check_values(matrix, kind, pool);
  return matrix;
}

OptionList Estimator::options_of(Estimator& estimator) {
  OptionList list(estimator.traits().name);
  estimator.bind_options(list);
  return list;
}

}  // namespace treadle::ml
