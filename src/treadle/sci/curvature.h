#pragma once

#include <deque>

#include "treadle/sci/line_search.h"

namespace treadle::sci {

/// L-BFGS's model of the Hessian, from the last few steps S and the changes Y of the gradient along them:
///
///   B = scale I - W K^-1 W',  W = [Y, scale S]
class Curvature {
 public:
  explicit Curvature(size_t memory) : memory_(memory) {}

  bool empty() const { return steps_.empty(); }
  void clear() { *this = Curvature(memory_); }
  /// A pair that would not keep B positive definite is left out.
  void learn(const Point& from, const Point& to);

  /// From `point` toward the model's least value in the box.
  Vector direction(const Point& point, const Box& box) const;

 private:
  struct Corner;

  Vector unbounded_direction(const Vector& gradient) const;
  Vector row_of_w(size_t variable) const;
  Vector w_transposed_times(const Vector& x) const;
  void add_w_times(Vector& x, double factor, const Vector& weights) const;
  Columns middle(const std::vector<size_t>& free, const std::vector<size_t>& held) const;
  Corner cauchy_point(const Point& point, const Box& box) const;
  Vector free_step(const Point& point, const Box& box, const Corner& corner) const;

  size_t memory_;
  double scale_ = 1;
  std::deque<Vector> steps_;  // each pair is scaled to a product of 1, which keeps K balanced and changes nothing else
  std::deque<Vector> changes_;
};

}  // namespace treadle::sci
