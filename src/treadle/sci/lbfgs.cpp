#include "treadle/sci/lbfgs.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/sci/curvature.h"

namespace treadle::sci {
namespace {

constexpr std::string_view solver = "lbfgs";

Box box_of(const LbfgsOptions& options, size_t count) {
  if (options.lower.empty() && options.upper.empty()) return {};
  Box box{.lower = options.lower.empty() ? Vector(count, -INFINITY) : options.lower,
          .upper = options.upper.empty() ? Vector(count, INFINITY) : options.upper};
  require_size(solver, "lower", box.lower.size(), count);
  require_size(solver, "upper", box.upper.size(), count);
  for (size_t i = 0; i < count; ++i) {
    if (box.lower[i] <= box.upper[i] && box.lower[i] < INFINITY && box.upper[i] > -INFINITY) continue;
    fail(ErrorKind::invalid_argument, "lbfgs: no number lies between the bounds {} and {} of variable {}.",
         box.lower[i], box.upper[i], i);
  }
  return box;
}

double largest_projected_gradient(const Point& point, const Box& box) {
  if (box.empty()) return largest_magnitude(point.gradient);
  double largest = 0;
  for (size_t i = 0; i < point.x.size(); ++i) {
    const double entry = std::clamp(point.gradient[i], point.x[i] - box.upper[i], point.x[i] - box.lower[i]);
    largest = std::max(largest, std::abs(entry));
  }
  return largest;
}

Ending descend(Point& point, const Box& box, LineSearch& search, const LbfgsOptions& options, int64_t& iterations) {
  Curvature curvature(options.memory);
  for (;;) {
    const double gradient = largest_projected_gradient(point, box);
    if (gradient <= options.gradient_tolerance) return {true, "The projected gradient is within its tolerance."};
    if (iterations >= options.max_iterations) return out_of_iterations(iterations);
    const Vector direction = curvature.direction(point, box);
    std::optional<Advance> advance;
    if (all_finite(direction)) advance = search.along(point, direction, curvature.empty() ? 1 / norm(direction) : 1);
    if (!advance) {
      if (curvature.empty()) return no_descent(gradient);
      curvature.clear();
      continue;
    }
    ++iterations;
    curvature.learn(point, advance->point);
    const double before = std::exchange(point, std::move(advance->point)).value;
    const double size = std::max({std::abs(before), std::abs(point.value), 1.0});
    // A step that a bound cut short says nothing about how much is left to gain.
    if (advance->flat && std::abs(before - point.value) < options.value_tolerance * size) {
      return {true, "The last step lowered the value by less than its tolerance."};
    }
  }
}

}  // namespace

Solution lbfgs(const Objective& objective, std::vector<double> start, const LbfgsOptions& options) {
  if (options.memory < 1) {
    fail(ErrorKind::invalid_argument, "lbfgs: memory is {}, but must be 1 or more.", options.memory);
  }
  require_not_negative(solver, "gradient_tolerance", options.gradient_tolerance);
  require_not_negative(solver, "value_tolerance", options.value_tolerance);
  require_not_negative(solver, "max_iterations", static_cast<double>(options.max_iterations));
  const Box box = box_of(options, start.size());
  LineSearch search(objective, box, 0.9);
  Point point = search.start(solver, std::move(start));
  Solution solution;
  conclude(solver, descend(point, box, search, options, solution.iterations), options.must_converge, solution);
  solution.evaluations = search.evaluations();
  solution.x = std::move(point.x);
  solution.value = point.value;
  return solution;
}

}  // namespace treadle::sci
