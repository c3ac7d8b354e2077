#include "treadle/sci/conjugate_gradient.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/sci/line_search.h"

namespace treadle::sci {
namespace {

class LinearSystem {
 public:
  LinearSystem(const LinearMap& matrix, std::span<const double> b, const LinearSystemOptions& options,
               Solution& solution)
      : matrix_(matrix),
        b_(b),
        options_(options),
        solution_(solution),
        goal_(options.tolerance * norm(b)),
        limit_(options.max_iterations > 0 ? options.max_iterations : 10 * std::ssize(b)) {}

  /// The running residual drifts from the true one, so only the true one ends the work.
  Ending solve() {
    for (std::optional<Ending> failure;;) {
      Vector residual = difference(b_, multiply(solution_.x));
      solution_.value = norm(residual);
      if (solution_.value <= goal_) return {true, "The residual is within its tolerance."};
      if (failure) return *failure;
      failure = iterate(std::move(residual));
    }
  }

 private:
  Vector multiply(const Vector& x) {
    Vector product(x.size());
    matrix_(x, product);
    ++solution_.evaluations;
    if (!all_finite(product)) fail(ErrorKind::numeric, "conjugate_gradient: a product with the matrix is not finite.");
    return product;
  }

  std::optional<Ending> iterate(Vector residual) {
    const double unit = solution_.value;  // keeps the squares of a tiny or a huge residual in range
    for (double& value : residual) value /= unit;
    Vector direction(residual.size());
    Vector conditioned(options_.preconditioner ? residual.size() : 0);
    double last_square = 1;
    do {
      if (solution_.iterations >= limit_) return out_of_iterations(limit_);
      if (options_.preconditioner) options_.preconditioner(residual, conditioned);
      const Vector& downhill = options_.preconditioner ? conditioned : residual;
      const double square = dot(residual, downhill);
      if (!(square > 0)) return Ending{false, "The preconditioner is not positive definite."};
      scale(direction, square / std::exchange(last_square, square));
      add_scaled(direction, 1, downhill);
      const Vector product = multiply(direction);
      const double bend = dot(direction, product);
      if (!(bend > 0)) return Ending{false, "The matrix is not positive definite. Use a decomposition instead."};
      add_scaled(solution_.x, unit * square / bend, direction);
      add_scaled(residual, -square / bend, product);
      ++solution_.iterations;
    } while (norm(residual) > std::max(goal_ / unit, 1e-30));
    return std::nullopt;
  }

  const LinearMap& matrix_;
  std::span<const double> b_;
  const LinearSystemOptions& options_;
  Solution& solution_;
  double goal_;
  int64_t limit_;
};

Ending descend(Point& point, LineSearch& search, const NonlinearOptions& options, int64_t& iterations) {
  const int64_t limit = options.max_iterations > 0 ? options.max_iterations : 200 * std::ssize(point.x);
  Vector direction(point.x.size());
  double carried = 0;    // how much of the last direction the next keeps
  double last_gain = 0;  // the last step times its first slope
  for (;;) {
    const double gradient = largest_magnitude(point.gradient);
    if (gradient <= options.gradient_tolerance) return {true, "The gradient is within its tolerance."};
    if (iterations >= limit) return out_of_iterations(limit);
    scale(direction, carried);
    add_scaled(direction, -1, point.gradient);
    const double slope = dot(direction, point.gradient);
    std::optional<Advance> advance =
        search.along(point, direction, last_gain < 0 ? last_gain / slope : 1 / norm(direction));
    if (!advance) {
      if (last_gain == 0) return no_descent(gradient);
      carried = last_gain = 0;
      continue;
    }
    ++iterations;
    const Vector& next = advance->point.gradient;
    carried = std::max(0.0, dot(next, difference(next, point.gradient)) / dot(point.gradient, point.gradient));
    last_gain = advance->step * slope;
    point = std::move(advance->point);
  }
}

}  // namespace

Solution conjugate_gradient(const LinearMap& matrix, std::span<const double> b, const LinearSystemOptions& options) {
  constexpr std::string_view solver = "conjugate_gradient";
  require_finite(solver, "b", b);
  require_finite(solver, "the start", options.start);
  if (!options.start.empty()) require_size(solver, "the start", options.start.size(), b.size());
  require_not_negative(solver, "tolerance", options.tolerance);
  require_not_negative(solver, "max_iterations", static_cast<double>(options.max_iterations));
  Solution solution;
  solution.x = options.start.empty() || largest_magnitude(b) == 0 ? Vector(b.size()) : options.start;
  conclude(solver, LinearSystem(matrix, b, options, solution).solve(), options.must_converge, solution);
  return solution;
}

Solution nonlinear_conjugate_gradient(const Objective& objective, std::vector<double> start,
                                      const NonlinearOptions& options) {
  constexpr std::string_view solver = "nonlinear_conjugate_gradient";
  require_not_negative(solver, "gradient_tolerance", options.gradient_tolerance);
  require_not_negative(solver, "max_iterations", static_cast<double>(options.max_iterations));
  const Box unbounded;
  LineSearch search(objective, unbounded, 0.1);  // directions stay conjugate only after nearly exact searches
  Point point = search.start(solver, std::move(start));
  Solution solution;
  conclude(solver, descend(point, search, options, solution.iterations), options.must_converge, solution);
  solution.evaluations = search.evaluations();
  solution.x = std::move(point.x);
  solution.value = point.value;
  return solution;
}

}  // namespace treadle::sci
