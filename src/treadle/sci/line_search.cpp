#include "treadle/sci/line_search.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "treadle/base/format.h"

namespace treadle::sci {
namespace {

constexpr double least_decrease = 1e-4;  // of what the first slope promises
constexpr int most_trials = 50;

struct Trial {
  double step = 0;
  double value = 0;
  double slope = 0;
};

/// The minimum of the cubic through two trials, or NaN. Values closer than `noise` say nothing, so slopes decide.
double interpolate(const Trial& a, const Trial& b, double noise) {
  const double width = b.step - a.step;
  if (std::abs(a.value - b.value) <= noise) return a.step + width * a.slope / (a.slope - b.slope);
  const double bend = a.slope + b.slope - 3 * (b.value - a.value) / width;
  const double root = std::copysign(std::sqrt(bend * bend - a.slope * b.slope), width);
  return b.step - width * (b.slope + root - bend) / (b.slope - a.slope + 2 * root);
}

/// A step between the best trial and one beyond the minimum, away from both.
double step_between(const Trial& best, const Trial& beyond, double noise) {
  const double part = (interpolate(best, beyond, noise) - best.step) / (beyond.step - best.step);
  return best.step + (beyond.step - best.step) * (std::isfinite(part) ? std::clamp(part, 0.05, 0.9) : 0.3);
}

double step_past(const Trial& earlier, const Trial& best, double noise) {
  const double guess = interpolate(earlier, best, noise);
  return guess > best.step ? std::clamp(guess, 1.1 * best.step, 10 * best.step) : 4 * best.step;
}

}  // namespace

void Box::clamp(Vector& x) const {
  for (size_t i = 0; i < lower.size(); ++i) x[i] = std::clamp(x[i], lower[i], upper[i]);
}

double Box::room(size_t i, double x, double step) const {
  return step == 0 ? INFINITY : ((step > 0 ? upper[i] : lower[i]) - x) / step;
}

double Box::room(const Vector& x, const Vector& direction) const {
  double least = INFINITY;
  for (size_t i = 0; i < lower.size(); ++i) least = std::min(least, room(i, x[i], direction[i]));
  return least;
}

Point LineSearch::evaluate(Vector x) {
  box_.clamp(x);
  Point point{.x = std::move(x)};
  point.gradient.resize(point.x.size());
  point.value = objective_(point.x, point.gradient);
  ++evaluations_;
  return point;
}

Point LineSearch::start(std::string_view solver, Vector x) {
  require_finite(solver, "the start", x);
  Point point = evaluate(std::move(x));
  if (!std::isfinite(point.value) || !all_finite(point.gradient)) {
    fail(ErrorKind::numeric, "{}: the objective or its gradient is not finite at the start. Start elsewhere.", solver);
  }
  return point;
}

std::optional<Advance> LineSearch::along(const Point& from, const Vector& direction, double first_step) {
  const Trial first{.value = from.value, .slope = dot(from.gradient, direction)};
  if (!(first.slope < 0)) return std::nullopt;
  // Near a minimum the values differ only by rounding, while the slopes still lead on.
  const double noise = 1e-14 * std::abs(first.value);
  const double longest = box_.room(from.x, direction);
  Trial best = first;
  std::optional<Trial> beyond;
  std::optional<Advance> lowest;
  double step = std::min(first_step, longest);
  for (int count = 0; count < most_trials && step != best.step; ++count) {
    Vector x = from.x;
    add_scaled(x, step, direction);
    if (x == from.x && beyond) break;
    Point point = evaluate(std::move(x));
    const Trial trial{step, point.value, dot(point.gradient, direction)};
    const double allowed = std::min(best.value, first.value + least_decrease * step * first.slope);
    const Trial earlier = best;
    const bool flat = std::abs(trial.slope) <= -flatness_ * first.slope;
    if (!std::isfinite(trial.value + trial.slope) || trial.value > allowed + noise) {
      beyond = trial;
    } else if (flat || (step == longest && trial.slope < 0)) {
      return Advance{std::move(point), step, flat};
    } else {
      if (trial.slope * (step - best.step) > 0) beyond = best;
      best = trial;
      if (trial.value < first.value - noise) lowest = {std::move(point), step, false};
    }
    step = beyond ? step_between(best, *beyond, noise) : std::min(step_past(earlier, best, noise), longest);
  }
  return lowest;
}

Ending no_descent(double largest_gradient) {
  return {false, formatted("No step lowers the value, though the gradient has an entry of {:.3}. Check that the "
                           "gradient is right and the objective smooth, or loosen the tolerance.",
                           largest_gradient)};
}

}  // namespace treadle::sci
