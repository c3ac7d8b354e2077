#pragma once

#include <optional>

#include "treadle/sci/dense.h"
#include "treadle/sci/ending.h"

namespace treadle::sci {

/// An infinite bound for each variable that has none; or both empty, where none has.
struct Box {
  Vector lower;
  Vector upper;

  bool empty() const { return lower.empty(); }
  void clamp(Vector& x) const;
  /// How many times `step` variable i can move from `x`.
  double room(size_t i, double x, double step) const;
  /// The least over all the variables.
  double room(const Vector& x, const Vector& direction) const;
};

struct Point {
  Vector x;
  double value = 0;
  Vector gradient;
};

struct Advance {
  Point point;
  double step = 0;
  bool flat = false;  // the slope has flattened; otherwise a bound is reached, or the value is merely lower
};

/// Evaluates an objective within a box, and finds steps that meet the strong Wolfe conditions.
class LineSearch {
 public:
  /// `flatness` is the part of the first slope that may remain. The first two arguments must outlive this.
  LineSearch(const Objective& objective, const Box& box, double flatness)
      : objective_(objective), box_(box), flatness_(flatness) {}

  /// The objective must be finite here. Elsewhere a value that is not finite shortens the step.
  Point start(std::string_view solver, Vector x);
  /// Nothing where no lower point is found.
  std::optional<Advance> along(const Point& from, const Vector& direction, double first_step);

  int64_t evaluations() const { return evaluations_; }

 private:
  Point evaluate(Vector x);

  const Objective& objective_;
  const Box& box_;
  double flatness_;
  int64_t evaluations_ = 0;
};

/// For a search that fails even straight downhill.
Ending no_descent(double largest_gradient);

}  // namespace treadle::sci
