#include "treadle/sci/brent.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/sci/ending.h"

namespace treadle::sci {
namespace {

constexpr double epsilon = std::numeric_limits<double>::epsilon();
constexpr double tiniest = std::numeric_limits<double>::min();

struct Sample {
  double x = 0;
  double value = 0;
};

/// One solver's function and its record.
struct Work {
  std::string_view solver;
  const ScalarFunction& function;
  const BrentOptions& options;
  ScalarSolution solution;

  void require_interval(double low, double high) const {
    if (!std::isfinite(high - low) || low > high) {
      fail(ErrorKind::invalid_argument, "{}: the interval from {} to {} must be finite and run upward.", solver, low,
           high);
    }
    require_not_negative(solver, "tolerance", options.tolerance);
    require_not_negative(solver, "max_iterations", static_cast<double>(options.max_iterations));
  }

  Sample at(double x) {
    const double value = function(x);
    ++solution.evaluations;
    if (std::isnan(value)) fail(ErrorKind::numeric, "{}: the function is NaN at {}. Narrow the interval.", solver, x);
    return {x, value};
  }

  ScalarSolution end(const Sample& best, Ending ending) {
    if (ending.converged && std::isinf(best.value)) ending = {false, "The function is infinite there."};
    conclude(solver, std::move(ending), options.must_converge, solution);
    solution.x = best.x;
    solution.value = best.value;
    return solution;
  }
};

/// From `best` to where x, as a parabola in the value or else as a line, has the value 0.
double step_to_zero(const Sample& best, const Sample& previous, const Sample& opposite) {
  const double slope = (previous.x - best.x) / (previous.value - best.value);
  if (previous.x == opposite.x) return -best.value * slope;
  const double far_slope = (opposite.x - previous.x) / (opposite.value - previous.value);
  return -best.value * (slope - (far_slope - slope) * (previous.value / (opposite.value - best.value)));
}

/// From `best` to the vertex of the parabola through three samples.
double step_to_vertex(const Sample& best, const Sample& second, const Sample& third) {
  const double near = (best.x - second.x) * (best.value - third.value);
  const double far = (best.x - third.x) * (best.value - second.value);
  return ((best.x - third.x) * far - (best.x - second.x) * near) / (2 * (near - far));
}

/// An interval around a minimum, and its three lowest samples.
struct Valley {
  double low;
  double high;
  Sample best;
  Sample second = best;
  Sample third = best;

  void add(const Sample& sample) {
    if (sample.value <= best.value) {
      (sample.x < best.x ? high : low) = best.x;
      third = std::exchange(second, std::exchange(best, sample));
      return;
    }
    (sample.x < best.x ? low : high) = sample.x;
    if (sample.value <= second.value || second.x == best.x) {
      third = std::exchange(second, sample);
    } else if (sample.value <= third.value || third.x == best.x || third.x == second.x) {
      third = sample;
    }
  }
};

}  // namespace

ScalarSolution brent_root(const ScalarFunction& function, double low, double high, const BrentOptions& options) {
  Work work{"brent_root", function, options};
  work.require_interval(low, high);
  Sample opposite = work.at(low);  // the root is always between this and the best
  Sample best = work.at(high);
  if (best.value != 0 && opposite.value != 0 && (best.value < 0) == (opposite.value < 0)) {
    fail(ErrorKind::invalid_argument, "brent_root: the function is {} at {} and {} at {}. The signs must differ.",
         opposite.value, low, best.value, high);
  }
  const double outer_magnitude = std::max(std::abs(best.value), std::abs(opposite.value));
  Sample previous = opposite;
  double step = high - low;
  double older_step = step;
  for (int64_t& iterations = work.solution.iterations;; ++iterations) {
    if (std::abs(opposite.value) < std::abs(best.value)) {
      std::swap(best, opposite);
      previous = opposite;
    }
    const double least = epsilon * std::abs(best.x) + options.tolerance / 2 + tiniest;
    const double half = (opposite.x - best.x) / 2;
    if (best.value == 0 || std::abs(half) <= least) break;
    if (iterations >= options.max_iterations) return work.end(best, out_of_iterations(iterations));
    // Interpolation must stay well inside the bracket and keep halving its steps, or else bisection takes over.
    const double guess = step_to_zero(best, previous, opposite);
    const bool trusted = std::abs(older_step) > least && std::abs(best.value) < std::abs(previous.value) &&
                         guess / half > 0 &&
                         2 * std::abs(guess) < std::min(3 * std::abs(half) - least, std::abs(older_step));
    older_step = trusted ? step : half;
    step = trusted ? guess : half;
    previous = std::exchange(best, work.at(best.x + std::copysign(std::max(std::abs(step), least), half)));
    if ((best.value < 0) == (opposite.value < 0)) {
      opposite = previous;
      older_step = step = best.x - previous.x;
    }
  }
  if (std::abs(best.value) > outer_magnitude) {
    return work.end(best, {false, formatted("The sign changes at a pole near {}, not at a root.", best.x)});
  }
  return work.end(best, {true, "The root is bracketed within the tolerance."});
}

ScalarSolution brent_minimum(const ScalarFunction& function, double low, double high, const BrentOptions& options) {
  constexpr double golden = 2 - std::numbers::phi;
  Work work{"brent_minimum", function, options};
  work.require_interval(low, high);
  Valley valley{low, high, work.at(low + golden * (high - low))};
  double step = 0;
  double older_step = 0;
  for (int64_t& iterations = work.solution.iterations;; ++iterations) {
    const double x = valley.best.x;
    const double least = std::sqrt(epsilon) * std::abs(x) + options.tolerance / 2 + tiniest;
    const double wider_side = (valley.high - x > x - valley.low ? valley.high : valley.low) - x;
    if (std::abs(wider_side) <= 2 * least) break;
    if (iterations >= options.max_iterations) return work.end(valley.best, out_of_iterations(iterations));
    const double guess = step_to_vertex(valley.best, valley.second, valley.third);
    const double clearance = std::min(x + guess - valley.low, valley.high - x - guess);
    const bool trusted = std::abs(older_step) > least && 2 * std::abs(guess) < std::abs(older_step) && clearance > 0;
    older_step = trusted ? step : wider_side;
    step = trusted ? guess : golden * wider_side;
    if (trusted && clearance < 2 * least) step = std::copysign(least, wider_side);
    valley.add(work.at(x + std::copysign(std::max(std::abs(step), least), step)));
  }
  return work.end(valley.best, {true, "The minimum is bracketed within the tolerance."});
}

}  // namespace treadle::sci
