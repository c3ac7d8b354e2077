#include "treadle/ml/svm.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/base/thread_pool.h"
#include "treadle/ml/state.h"
#include "treadle/ml/statistics.h"
#include "treadle/ml/svm/machines.h"

namespace treadle::ml {
namespace {

using Gamma = std::variant<GammaRule, double>;

void add_gamma(OptionList& list, Gamma& gamma) {
  const auto get = [&gamma]() -> std::string {
    if (const auto* number = std::get_if<double>(&gamma)) return number_text(*number);
    return gamma == Gamma(GammaRule::scale) ? "scale" : "auto";
  };
  const auto set = [&gamma](std::string_view text) {
    if (text == "scale" || text == "auto") {
      gamma = text == "scale" ? GammaRule::scale : GammaRule::automatic;
      return true;
    }
    const double number = parse_number(text).value_or(-1);
    if (number >= 0) gamma = number;
    return number >= 0;
  };
  list.add({"gamma", "scale, auto or a number of at least 0", get, set});
}

double gamma_of(const Gamma& gamma, const std::vector<double>& points, int64_t width) {
  if (const auto* number = std::get_if<double>(&gamma)) return *number;
  const double spread = gamma == Gamma(GammaRule::scale) ? variance_of(points) : 1;
  return spread > 1e-300 ? 1 / (static_cast<double>(width) * spread) : 1;
}

/// Subtracts the columns' means and returns them. No machine changes by it, but products lose less in a float.
std::vector<double> centre_columns(std::vector<double>& points, size_t width) {
  std::vector<double> centre(width);
  const size_t rows = points.size() / width;
  for (size_t i = 0; i < points.size(); ++i) {
    if (std::abs(points[i]) > 1e15) {
      fail(ErrorKind::invalid_data, "svm: x is {} in row {}, column {}. Put a scaler before it.", points[i], i / width,
           i % width);
    }
    centre[i % width] += points[i];
  }
  for (double& sum : centre) sum /= static_cast<double>(rows);
  for (size_t i = 0; i < points.size(); ++i) points[i] -= centre[i % width];
  return centre;
}

std::vector<std::pair<int32_t, int32_t>> pairs_of(size_t classes) {
  std::vector<std::pair<int32_t, int32_t>> pairs;
  for (size_t first = 0; first < classes; ++first) {
    for (size_t second = first + 1; second < classes; ++second) pairs.emplace_back(first, second);
  }
  return pairs;
}

/// The dual problems of one fit.
struct Problems {
  const Examples& examples;
  const SvmOptions& options;
  const std::vector<double>& points;
  std::vector<double> weights;  // [classes]
  std::vector<std::pair<int32_t, int32_t>> pairs;

  int64_t count() const { return std::max<int64_t>(std::ssize(pairs), 1); }

  /// A regression has two variables for each row: one for each side of the tube.
  std::vector<DualVariable> variables(int64_t machine) const {
    std::vector<DualVariable> all;
    for (int64_t row = 0; row < examples.x.rows(); ++row) {
      const double* point = &points[row * examples.x.columns()];
      if (pairs.empty()) {
        all.push_back({point, examples.y[row] - options.epsilon, options.c});
        all.push_back({point, examples.y[row] + options.epsilon, -options.c});
        continue;
      }
      const int32_t label = examples.labels[row];
      const double side = label == pairs[machine].second ? 1 : -1;
      if (side > 0 || label == pairs[machine].first) all.push_back({point, side, side * options.c * weights[label]});
    }
    return all;
  }
};

}  // namespace

void SupportVectorMachine::bind_options(OptionList& list) {
  list.add("C", options_.c, {.low = 0, .high = 1e100, .above_low = true});
  list.add("kernel", options_.kernel, {"rbf", "linear"});
  add_gamma(list, options_.gamma);
  if (task_ == Task::regress) list.add("epsilon", options_.epsilon, {.low = 0, .high = 1e100});
  if (task_ == Task::classify) add_class_weight(list, options_.class_weight);
  list.add("tol", options_.tolerance, Range::at_least(1e-12));
  list.add("shrinking", options_.shrinking);
  list.add("cache_size", options_.cache_megabytes, {.low = 0, .high = 1e6, .above_low = true});
  list.add("max_iter", options_.max_iterations, Range::at_least(-1));
}

void SupportVectorMachine::learn(const Examples& examples, ThreadPool& pool) {
  if (task_ == Task::regress) require_squarable(examples.y, "svm");
  std::vector<double> points = to_doubles(examples.x.tensor());
  const KernelFunction kernel{features(), options_.kernel == SvmKernel::rbf,
                              gamma_of(options_.gamma, points, features())};
  std::vector<double> centre = centre_columns(points, features());
  const Problems problems{examples, options_, points,
                          class_weights(options_.class_weight, examples.labels, classes().size()),
                          pairs_of(classes().size())};

  // Threads take whole machines if there are enough, and otherwise share each kernel row.
  const bool by_machine = problems.count() >= pool.workers();
  const int64_t usual_steps = std::max<int64_t>(10'000'000, 100 * examples.x.rows());
  const SmoSettings settings{
      .kernel = kernel,
      .tolerance = options_.tolerance,
      .max_steps = options_.max_iterations < 0 ? usual_steps : options_.max_iterations,
      .cache_bytes = static_cast<int64_t>(options_.cache_megabytes * (1 << 20)) / (by_machine ? pool.workers() : 1),
      .shrinking = options_.shrinking,
      .pool = by_machine ? nullptr : &pool};
  std::vector<KernelMachines::Solved> solved(problems.count());
  steps_.assign(problems.count(), 0);
  std::atomic<bool> converged = true;
  const auto solve = [&](int64_t machine) {
    const std::vector<DualVariable> variables = problems.variables(machine);
    const DualSolution solution = solve_dual(variables, settings);
    if (!solution.converged) converged = false;
    steps_[machine] = solution.steps;
    solved[machine].bias = solution.bias;
    for (size_t i = 0; i < variables.size(); ++i) {
      const int64_t row = (variables[i].point - points.data()) / features();
      if (solution.coefficients[i] != 0) solved[machine].terms.push_back({row, solution.coefficients[i]});
    }
  };
  if (by_machine) pool.for_each(problems.count(), solve);
  for (int64_t machine = 0; machine < problems.count() && !by_machine; ++machine) solve(machine);
  if (!converged) {
    warn(formatted("svm did not converge in {} steps. Scale the columns, lower C or raise max_iter.",
                   settings.max_steps));
  }
  machines_ = std::make_shared<KernelMachines>(kernel, solved, points, std::move(centre));
}

void SupportVectorMachine::save_learned(State& state) const {
  machines_->save(state);
  state.values.set("steps", Json::array_of(steps_));
}

void SupportVectorMachine::load_learned(const State& state) {
  const int64_t count = std::ssize(classes());
  machines_ = std::make_shared<KernelMachines>(state, features(), options_.kernel == SvmKernel::rbf,
                                               task_ == Task::regress ? 1 : count * (count - 1) / 2);
  steps_.clear();
  if (const Json* steps = state.values.find("steps")) {
    for (const Json& taken : steps->array("steps")) steps_.push_back(taken.integer("steps"));
  }
}

Tensor SupportVectorMachine::decision_function(const Tensor& x) const {
  ThreadPool pool(workers_for(Matrix(x).rows()));
  const Matrix rows = checked(x, pool);
  std::vector<double> all(rows.rows() * machines_->count());
  machines_->decide(rows, pool, [&](int64_t row, std::span<const double> decisions) {
    std::ranges::copy(decisions, &all[row * machines_->count()]);
  });
  return host_tensor(all, {rows.rows(), machines_->count()});
}

Tensor SupportVectorMachine::class_scores(const Tensor& x) const {
  if (task_ != Task::classify) fail(ErrorKind::unsupported, "svm (regress) has no classes to score.");
  const Matrix decisions(decision_function(x));
  const std::vector<std::pair<int32_t, int32_t>> pairs = pairs_of(classes().size());
  const int64_t width = std::ssize(classes());
  std::vector<double> scores(decisions.rows() * width);
  for (int64_t row = 0; row < decisions.rows(); ++row) {
    double* own = &scores[row * width];
    std::vector<double> margins(width);
    for (int64_t i = 0; i < std::ssize(pairs); ++i) {
      const double decision = decisions.at(row, i);
      ++own[decision >= 0 ? pairs[i].second : pairs[i].first];
      margins[pairs[i].second] += decision;
      margins[pairs[i].first] -= decision;
    }
    for (int64_t k = 0; k < width; ++k) own[k] += margins[k] / (3 * (std::abs(margins[k]) + 1));
  }
  return host_tensor(scores, {decisions.rows(), width});
}

std::vector<double> SupportVectorMachine::predict_rows(const Matrix& x, ThreadPool& pool) const {
  const std::vector<std::pair<int32_t, int32_t>> pairs = pairs_of(classes().size());
  std::vector<double> answers(x.rows());
  machines_->decide(x, pool, [&](int64_t row, std::span<const double> decisions) {
    std::vector<int> votes(classes().size());
    for (size_t i = 0; i < pairs.size(); ++i) ++votes[decisions[i] >= 0 ? pairs[i].second : pairs[i].first];
    answers[row] = pairs.empty() ? decisions[0] : static_cast<double>(std::ranges::max_element(votes) - votes.begin());
  });
  return answers;
}

}  // namespace treadle::ml
