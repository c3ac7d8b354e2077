// Both forms minimize rows times the objective. A round looks at every feature, to measure the duality gap and to find
// those that should move, and then sweeps over only those, extrapolating from each few sweeps (Anderson's method).
#include "treadle/sci/coordinate_descent.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/base/interrupt.h"
#include "treadle/sci/dense.h"
#include "treadle/sci/ending.h"

namespace treadle::sci {
namespace {

constexpr std::string_view solver = "coordinate_descent";
constexpr size_t extrapolated_sweeps = 5;
constexpr int most_sweeps_in_round = 20;

/// The data, and what it keeps of the residual r = y - X w. Moving w[j] takes a multiple of line j from that.
class Form {
 public:
  Form(std::span<const double> lines, std::span<const double> first)
      : kept(first.begin(), first.end()), lines_(lines) {}
  virtual ~Form() = default;

  virtual double square(size_t feature) const = 0;       // x'x
  virtual double correlation(size_t feature) const = 0;  // x'r
  virtual double residual_square(const Vector& w) const = 0;
  void move(size_t feature, double change) { add_scaled(kept, -change, line(feature)); }
  virtual double move_and_correlate(size_t feature, double change, size_t next) {
    move(feature, change);
    return correlation(next);
  }

  Vector kept;

 protected:
  std::span<const double> line(size_t feature) const { return lines_.subspan(feature * kept.size(), kept.size()); }

 private:
  std::span<const double> lines_;
};

/// Keeps r.
class ColumnForm final : public Form {
 public:
  using Form::Form;

  double square(size_t feature) const override { return dot(line(feature), line(feature)); }
  double correlation(size_t feature) const override { return dot(line(feature), kept); }
  double residual_square(const Vector& /*w*/) const override { return dot(kept, kept); }

  /// In one loop, the next column arrives from memory while this one is read from the cache.
  double move_and_correlate(size_t feature, double change, size_t next) override {
    return add_scaled_and_dot(kept, -change, line(feature), line(next));
  }
};

/// Keeps X'r.
class GramForm final : public Form {
 public:
  explicit GramForm(const GramProblem& problem) : Form(problem.gram, problem.correlations), problem_(problem) {}

  double square(size_t feature) const override { return line(feature)[feature]; }
  double correlation(size_t feature) const override { return kept[feature]; }
  double residual_square(const Vector& w) const override {
    return std::max(0.0, problem_.target_square - dot(w, problem_.correlations) - dot(w, kept));
  }

 private:
  GramProblem problem_;
};

/// Over some steps of single weights.
struct Changes {
  double largest_weight = 0;
  double largest_change = 0;

  void add(double from, double to) {
    largest_weight = std::max(largest_weight, std::abs(to));
    largest_change = std::max(largest_change, std::abs(to - from));
  }

  bool within(double precision) const { return largest_change <= precision * largest_weight; }
};

class Descent {
 public:
  Descent(Form& form, size_t features, double rows, const CoordinateDescentOptions& options)
      : form_(form),
        options_(options),
        rows_(rows),
        l1_(options.l1 * rows),
        l2_(options.l2 * rows),
        w_(features),
        correlations_(features),
        target_square_(form.residual_square(w_)) {
    if (!options.start.empty()) require_size(solver, "the start", options.start.size(), features);
    require_finite(solver, "the start", options.start);
    for (size_t j = 0; j < options.start.size(); ++j) set(j, feasible(options.start[j]));
  }

  Solution solve() {
    Solution solution;
    conclude(solver, run(), options_.must_converge, solution);
    solution.iterations = sweeps_;
    solution.value = objective() / rows_;
    solution.x = std::move(w_);
    return solution;
  }

 private:
  Ending run() {
    for (double precision = options_.tolerance;; round(precision)) {
      const Changes wanted = survey();
      const bool last = sweeps_ >= options_.max_iterations;
      const bool settled = wanted.within(options_.tolerance);
      if (working_.empty() || ((settled || last) && gap() <= options_.tolerance * target_square_)) {
        return {true, "The duality gap is within its tolerance."};
      }
      if (last) return out_of_iterations(sweeps_);
      if (wanted.within(precision)) precision /= 10;
    }
  }

  double feasible(double weight) const { return options_.positive ? std::max(weight, 0.0) : weight; }
  /// How hard a correlation pulls a weight away from 0.
  double pull(double correlation) const { return std::abs(feasible(correlation)); }

  void set(size_t feature, double weight) {
    if (weight != w_[feature]) form_.move(feature, weight - w_[feature]);
    w_[feature] = weight;
  }

  double penalty() const {
    double total = 0;
    for (const double weight : w_) total += l1_ * std::abs(weight) + l2_ / 2 * weight * weight;
    return total;
  }

  double objective() const { return form_.residual_square(w_) / 2 + penalty(); }

  /// The best value of one weight, while the others stay.
  double best_weight(size_t feature, double correlation) const {
    const double target = correlation + squares_[feature] * w_[feature];
    const double over = squares_[feature] > 0 ? pull(target) - l1_ : 0;
    return over > 0 ? std::copysign(over, target) / (squares_[feature] + l2_) : 0;
  }

  /// Chooses the features to sweep over, and returns how each would move alone.
  Changes survey() {
    Changes changes;
    working_.clear();
    for (size_t j = 0; j < w_.size(); ++j) {
      correlations_[j] = form_.correlation(j);
      if (squares_.size() == j) squares_.push_back(form_.square(j));  // while the column is in the cache
      if (!std::isfinite(correlations_[j] + squares_[j]) || squares_[j] < 0) {
        fail(ErrorKind::invalid_argument, "{}: feature {} is not finite, or its sum of squares is out of range.",
             solver, j);
      }
      if (w_[j] != 0 || pull(correlations_[j]) > l1_) working_.push_back(j);
      changes.add(w_[j], best_weight(j, correlations_[j]));
    }
    return changes;
  }

  /// A bound on how far the objective is above its minimum: the smaller that two dual points give.
  double gap() const {
    double strongest = 0;
    double excess = 0;
    double steepest = 0;
    for (size_t j = 0; j < w_.size(); ++j) {
      strongest = std::max(strongest, pull(correlations_[j] - l2_ * w_[j]));
      const double over = std::max(0.0, pull(correlations_[j]) - l1_);
      excess += over * over;
      const double slope = w_[j] == 0 ? over : std::abs(correlations_[j]);
      if (squares_[j] > 0) steepest = std::max(steepest, slope / std::sqrt(squares_[j]));
    }
    // Plain least squares has no dual point but the solution, so the gradient stands in, on the same scale.
    if (l1_ == 0 && l2_ == 0) return steepest * std::sqrt(target_square_);
    const double shrink = strongest > l1_ ? l1_ / strongest : 1;
    const double explained = dot(w_, correlations_);
    const double rescaled = (1 - shrink) * (1 - shrink) / 2 * form_.residual_square(w_) + penalty() +
                            shrink * shrink * l2_ / 2 * dot(w_, w_) - shrink * explained;
    return l2_ == 0 ? rescaled : std::min(rescaled, penalty() + excess / (2 * l2_) - explained);
  }

  Changes sweep() {
    Changes changes;
    double correlation = form_.correlation(working_.front());
    for (size_t i = 0; i < working_.size(); ++i) {
      const size_t j = working_[i];
      const size_t next = working_[std::min(i + 1, working_.size() - 1)];
      const double weight = best_weight(j, correlation);
      changes.add(w_[j], weight);
      correlation = weight == w_[j] ? form_.correlation(next) : form_.move_and_correlate(j, weight - w_[j], next);
      w_[j] = weight;
    }
    ++sweeps_;
    return changes;
  }

  /// Dropping only a few features saves less than the round that it takes to bring one back.
  void drop_zeros() {
    const auto is_zero = [&](size_t j) { return w_[j] == 0; };
    if (std::ranges::count_if(working_, is_zero) > std::ssize(working_) / 4) std::erase_if(working_, is_zero);
  }

  void round(double precision) {
    Columns history;
    double last_change = 0;
    for (int count = 0; count < most_sweeps_in_round && sweeps_ < options_.max_iterations; ++count) {
      check_interrupt();
      if (history.size() > extrapolated_sweeps) extrapolate(std::exchange(history, {}));
      const Changes changes = sweep();
      // The survey measures the next sweep's changes anyway, so it is enough that their trend is within the precision.
      const double trend = std::max(1.0, std::exchange(last_change, changes.largest_change) / changes.largest_change);
      if (changes.largest_change == 0 || changes.within(precision * trend)) return;
      if (history.empty()) drop_zeros();
      if (working_.empty()) return;
      Vector& weights = history.emplace_back();
      for (const size_t j : working_) weights.push_back(w_[j]);
    }
  }

  /// Moves to the mixture of the last sweeps whose changes cancel best, if the objective is lower there.
  void extrapolate(const Columns& history) {
    Columns changes;
    for (size_t k = 1; k < history.size(); ++k) changes.push_back(difference(history[k], history[k - 1]));
    Vector last = std::move(changes.back());
    changes.resize(std::min(changes.size() - 1, working_.size()));
    for (Vector& change : changes) change = difference(last, change);
    const Vector shares = Qr(std::move(changes)).solve(std::move(last));
    if (!all_finite(shares)) return;
    Vector mixture = history.back();
    for (size_t k = 0; k < shares.size(); ++k) {
      add_scaled(mixture, shares[k], difference(history[k + 1], history.back()));
    }
    const double before = objective();
    Vector kept = form_.kept;
    for (size_t i = 0; i < working_.size(); ++i) set(working_[i], feasible(mixture[i]));
    if (objective() < before) return;
    form_.kept = std::move(kept);
    for (size_t i = 0; i < working_.size(); ++i) w_[working_[i]] = history.back()[i];
  }

  Form& form_;
  const CoordinateDescentOptions& options_;
  double rows_;
  double l1_;
  double l2_;
  Vector w_;
  Vector correlations_;  // at the last survey
  Vector squares_;
  double target_square_;
  std::vector<size_t> working_;
  int64_t sweeps_ = 0;
};

Solution solve(Form& form, size_t features, int64_t rows, const CoordinateDescentOptions& options) {
  if (rows < 1) fail(ErrorKind::invalid_argument, "{}: there are no rows to fit.", solver);
  require_not_negative(solver, "l1", options.l1);
  require_not_negative(solver, "l2", options.l2);
  require_not_negative(solver, "tolerance", options.tolerance);
  require_not_negative(solver, "max_iterations", static_cast<double>(options.max_iterations));
  return Descent(form, features, static_cast<double>(rows), options).solve();
}

}  // namespace

Solution coordinate_descent(std::span<const double> columns, std::span<const double> y, int64_t features,
                            const CoordinateDescentOptions& options) {
  require_not_negative(solver, "features", static_cast<double>(features));
  require_size(solver, "X", columns.size(), features * y.size());
  require_finite(solver, "y", y);
  require_not_negative(solver, "y's sum of squares", dot(y, y));
  ColumnForm form(columns, y);
  return solve(form, features, std::ssize(y), options);
}

Solution coordinate_descent(const GramProblem& problem, const CoordinateDescentOptions& options) {
  const size_t features = problem.correlations.size();
  require_size(solver, "the Gram matrix", problem.gram.size(), features * features);
  require_finite(solver, "the Gram matrix", problem.gram);
  require_not_negative(solver, "target_square", problem.target_square);
  GramForm form(problem);
  return solve(form, features, problem.rows, options);
}

}  // namespace treadle::sci
