#include "treadle/sci/levenberg_marquardt.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/sci/dense.h"
#include "treadle/sci/ending.h"

namespace treadle::sci {
namespace {

constexpr std::string_view solver = "levenberg_marquardt";

struct Step {
  Vector change;        // of the scaled variables
  double decrease = 0;  // of the sum of squares, were the residuals linear
  bool damped = false;
};

/// The residuals as a linear function, by singular values: any damping then costs no more decomposition.
class LinearModel {
 public:
  LinearModel(Columns jacobian, Vector residuals) {
    residuals.resize(std::max(residuals.size(), jacobian.size()));
    for (Vector& column : jacobian) column.resize(residuals.size());
    const Qr qr(std::move(jacobian));
    const Vector projected = qr.project(std::move(residuals));
    Columns left = qr.triangle();
    Columns right = orthogonalize(left);
    double largest = 0;
    for (const Vector& column : left) largest = std::max(largest, norm(column));
    for (size_t k = 0; k < left.size(); ++k) {
      if (norm(left[k]) <= 1e-14 * largest) continue;
      axes_.push_back({std::move(right[k]), dot(left[k], left[k]), dot(left[k], projected)});
    }
  }

  /// The best step that is at most about `radius` long.
  Step step(double radius, size_t variables) const {
    double damping = 0;
    // Newton's method on 1 / length, which is nearly linear in the damping, and approaches from below.
    for (int round = 0; round < 100; ++round) {
      double square = 0;
      double fall = 0;
      for (const Axis& axis : axes_) {
        const double part = axis.slope / (axis.bend + damping) / radius;
        square += part * part;
        fall += part * part / (axis.bend + damping);
      }
      if (square <= 1.1) break;
      damping += (std::sqrt(square) - 1) * square / fall;
    }
    Step step{.change = Vector(variables), .damped = damping > 0};
    for (const Axis& axis : axes_) {
      const double part = axis.slope / (axis.bend + damping);
      add_scaled(step.change, -part, axis.direction);
      step.decrease += part * (2 * axis.slope - axis.bend * part);
    }
    return step;
  }

 private:
  struct Axis {
    Vector direction;
    double bend;   // the singular value, squared
    double slope;  // of half the sum of squares
  };

  std::vector<Axis> axes_;
};

class Fit {
 public:
  Fit(const Residuals& function, const LevenbergMarquardtOptions& options, Solution& solution)
      : function_(function), options_(options), solution_(solution), x_(solution.x), scales_(x_.size()) {
    residuals_ = function.values(x_);
    ++solution.evaluations;
    if (!std::isfinite(square())) {
      fail(ErrorKind::numeric, "{}: the residuals are not finite at the start. Start elsewhere.", solver);
    }
  }

  double square() const { return dot(residuals_, residuals_); }

  Ending run() {
    for (;;) {
      Columns columns = jacobian();
      if (!std::ranges::all_of(columns, all_finite)) return {false, "The Jacobian is not finite. Start elsewhere."};
      measure(columns);
      if (cosine_ <= options_.gradient_tolerance) return {true, "The gradient is within its tolerance."};
      if (radius_ == 0) radius_ = size_ > 0 ? std::max(size_, norm(residuals_) / 100) : norm(residuals_);
      for (size_t j = 0; j < columns.size(); ++j) scale(columns[j], 1 / unit(j));
      if (std::optional<Ending> ending = advance(LinearModel(std::move(columns), residuals_))) return *ending;
    }
  }

 private:
  double unit(size_t variable) const { return scales_[variable] > 0 ? scales_[variable] : 1; }

  Vector evaluate(const Vector& x) {
    Vector values = function_.values(x);
    ++solution_.evaluations;
    require_size(solver, "a later list of residuals", values.size(), residuals_.size());
    return values;
  }

  /// By a central difference, or by a one-sided one at the edge of where the residuals are finite.
  Vector derivative(size_t variable, double reach) {
    Vector x = x_;
    double width = 0;
    const auto side = [&](double offset) {
      x[variable] = x_[variable] + offset;
      Vector values = evaluate(x);
      if (!all_finite(values)) return residuals_;
      width += std::abs(x[variable] - x_[variable]);
      return values;
    };
    Vector column = side(reach);
    add_scaled(column, -1, side(-reach));
    scale(column, 1 / width);
    return column;
  }

  Columns jacobian() {
    Columns columns(x_.size(), Vector(residuals_.size()));
    if (function_.jacobian) {
      const Vector rows = function_.jacobian(x_);
      require_size(solver, "the Jacobian", rows.size(), residuals_.size() * x_.size());
      for (size_t i = 0; i < rows.size(); ++i) columns[i % x_.size()][i / x_.size()] = rows[i];
      return columns;
    }
    constexpr double relative_reach = 6e-6;  // the cube root of the rounding error
    for (size_t j = 0; j < x_.size(); ++j) {
      const double reach = relative_reach * std::abs(x_[j]);
      if (reach > 0) columns[j] = derivative(j, reach);
      // A variable that merely passes near 0 moves the residuals too little to show.
      const bool lost = norm(columns[j]) * reach <= 1e-10 * std::max(norm(residuals_), size_);
      if (lost && reach < relative_reach) columns[j] = derivative(j, relative_reach);
    }
    return columns;
  }

  void measure(const Columns& columns) {
    const double length = norm(residuals_);
    cosine_ = 0;
    size_ = 0;
    for (size_t j = 0; j < columns.size(); ++j) {
      const double column = norm(columns[j]);
      scales_[j] = std::max(scales_[j], column);
      size_ = std::hypot(size_, column * x_[j]);
      if (column > 0 && length > 0)
        cosine_ = std::max(cosine_, std::abs(dot(columns[j], residuals_)) / column / length);
    }
  }

  /// Tries shorter and shorter steps until one is taken, or the fit ends.
  std::optional<Ending> advance(const LinearModel& model) {
    const double before = square();
    const double shortest = options_.step_tolerance * size_;
    while (solution_.iterations < options_.max_iterations) {
      ++solution_.iterations;
      const Step step = model.step(radius_, x_.size());
      Vector x = x_;
      for (size_t j = 0; j < x.size(); ++j) x[j] += step.change[j] / unit(j);
      Vector residuals = evaluate(x);
      const double decrease = before - dot(residuals, residuals);
      const double quality = decrease / step.decrease;
      const double length = norm(step.change);
      const bool moves = x != x_;
      if (!(quality >= 0.25)) radius_ = length / 4;
      if (quality > 0.75) radius_ = std::max(radius_, 2 * length);
      const bool taken = quality > 1e-4;
      if (taken) {
        x_ = std::move(x);
        residuals_ = std::move(residuals);
      }
      if (!step.damped && (length <= shortest || !moves)) return Ending{true, "The step is within its tolerance."};
      if (!step.damped && step.decrease <= options_.value_tolerance * before) {
        return Ending{true, "The value can fall by less than its tolerance."};
      }
      if (taken) return std::nullopt;
      if (length <= shortest || step.decrease <= 1e-16 * before) return stalled();
    }
    return out_of_iterations(solution_.iterations);
  }

  /// No step helps. That is a minimum only if the gradient or the residuals are down to about their rounding.
  Ending stalled() const {
    if (cosine_ <= 1e-5 || norm(residuals_) <= 1e-12 * size_) return {true, "Rounding hides any further decrease."};
    return {false, "No step lowers the value. Check that the Jacobian is right and the residuals smooth."};
  }

  const Residuals& function_;
  const LevenbergMarquardtOptions& options_;
  Solution& solution_;
  Vector& x_;
  Vector residuals_;
  Vector scales_;      // the greatest norm that each column of the Jacobian has had
  double size_ = 0;    // of x, in the units of the residuals
  double radius_ = 0;  // likewise
  double cosine_ = 0;
};

}  // namespace

Solution levenberg_marquardt(const Residuals& residuals, std::vector<double> start,
                             const LevenbergMarquardtOptions& options) {
  require_finite(solver, "the start", start);
  require_not_negative(solver, "value_tolerance", options.value_tolerance);
  require_not_negative(solver, "step_tolerance", options.step_tolerance);
  require_not_negative(solver, "gradient_tolerance", options.gradient_tolerance);
  require_not_negative(solver, "max_iterations", static_cast<double>(options.max_iterations));
  Solution solution;
  solution.x = std::move(start);
  Fit fit(residuals, options, solution);
  conclude(solver, fit.run(), options.must_converge, solution);
  solution.value = fit.square() / 2;
  return solution;
}

}  // namespace treadle::sci
