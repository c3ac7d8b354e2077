#include "treadle/sci/curvature.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>

namespace treadle::sci {
namespace {

constexpr double epsilon = std::numeric_limits<double>::epsilon();

Columns gather(const std::deque<Vector>& vectors, const std::vector<size_t>& places) {
  Columns parts(vectors.size(), Vector(places.size()));
  for (size_t k = 0; k < vectors.size(); ++k) {
    for (size_t i = 0; i < places.size(); ++i) parts[k][i] = vectors[k][places[i]];
  }
  return parts;
}

}  // namespace

/// The model's first minimum along the gradient, as that bends around the box.
struct Curvature::Corner {
  Vector x;
  Vector weights;  // K^-1 W' (x - the point)
};

void Curvature::learn(const Point& from, const Point& to) {
  Vector step = difference(to.x, from.x);
  Vector change = difference(to.gradient, from.gradient);
  const double product = dot(step, change);
  if (!std::isnormal(product) || product <= epsilon * std::abs(dot(step, from.gradient))) return;
  scale(step, 1 / std::sqrt(product));
  scale(change, 1 / std::sqrt(product));
  scale_ = dot(change, change);
  steps_.push_back(std::move(step));
  changes_.push_back(std::move(change));
  if (steps_.size() > memory_) {
    steps_.pop_front();
    changes_.pop_front();
  }
}

Vector Curvature::unbounded_direction(const Vector& gradient) const {
  Vector direction = gradient;
  Vector parts(steps_.size());
  for (size_t k = steps_.size(); k-- > 0;) {
    parts[k] = dot(steps_[k], direction);
    add_scaled(direction, -parts[k], changes_[k]);
  }
  scale(direction, 1 / scale_);
  for (size_t k = 0; k < steps_.size(); ++k) add_scaled(direction, parts[k] - dot(changes_[k], direction), steps_[k]);
  scale(direction, -1);
  return direction;
}

Vector Curvature::row_of_w(size_t variable) const {
  Vector row;
  row.reserve(2 * steps_.size());
  for (const Vector& change : changes_) row.push_back(change[variable]);
  for (const Vector& step : steps_) row.push_back(scale_ * step[variable]);
  return row;
}

Vector Curvature::w_transposed_times(const Vector& x) const {
  Vector product;
  for (const Vector& change : changes_) product.push_back(dot(change, x));
  for (const Vector& step : steps_) product.push_back(scale_ * dot(step, x));
  return product;
}

void Curvature::add_w_times(Vector& x, double factor, const Vector& weights) const {
  for (size_t k = 0; k < steps_.size(); ++k) {
    add_scaled(x, factor * weights[k], changes_[k]);
    add_scaled(x, factor * scale_ * weights[steps_.size() + k], steps_[k]);
  }
}

/// K - W' W / scale, where W has only its rows for `free`. Written so that no two large sums cancel.
Columns Curvature::middle(const std::vector<size_t>& free, const std::vector<size_t>& held) const {
  const size_t pairs = steps_.size();
  const Columns free_steps = gather(steps_, free);
  const Columns free_changes = gather(changes_, free);
  const Columns held_steps = gather(steps_, held);
  const Columns held_changes = gather(changes_, held);
  Columns matrix(2 * pairs, Vector(2 * pairs));
  for (size_t i = 0; i < pairs; ++i) {
    for (size_t j = 0; j < pairs; ++j) {
      matrix[pairs + i][j] = matrix[j][pairs + i] =
          i > j ? dot(held_steps[i], held_changes[j]) : -dot(free_steps[i], free_changes[j]);
    }
    for (size_t j = 0; j <= i; ++j) {
      matrix[i][j] = matrix[j][i] = -dot(free_changes[i], free_changes[j]) / scale_;
      matrix[pairs + i][pairs + j] = matrix[pairs + j][pairs + i] = scale_ * dot(held_steps[i], held_steps[j]);
    }
    matrix[i][i] -= 1;
  }
  return matrix;
}

Curvature::Corner Curvature::cauchy_point(const Point& point, const Box& box) const {
  const size_t count = point.x.size();
  Vector direction(count);
  std::vector<std::pair<double, size_t>> bends;  // when each variable reaches its bound
  size_t moving = 0;
  for (size_t i = 0; i < count; ++i) {
    const double time = box.room(i, point.x[i], -point.gradient[i]);
    if (time <= 0 || point.gradient[i] == 0) continue;
    direction[i] = -point.gradient[i];
    ++moving;
    if (std::isfinite(time)) bends.emplace_back(time, i);
  }
  std::ranges::make_heap(bends, std::greater());

  std::vector<size_t> all(count);
  std::iota(all.begin(), all.end(), 0);
  const Qr k(middle({}, all));
  const Vector projected = w_transposed_times(direction);
  Vector rate = k.solve(projected);  // of the weights, along the present piece
  Corner corner{.x = point.x, .weights = Vector(rate.size())};
  double slope = -dot(direction, direction);
  const double least_bend = -epsilon * scale_ * slope;
  double bend = std::max(least_bend, -scale_ * slope - dot(projected, rate));
  double elapsed = 0;
  for (; !bends.empty() && bends.front().first - elapsed <= -slope / bend; --moving) {
    std::ranges::pop_heap(bends, std::greater());
    const auto [time, i] = bends.back();
    bends.pop_back();
    const double gradient = point.gradient[i];
    corner.x[i] = gradient < 0 ? box.upper[i] : box.lower[i];
    add_scaled(corner.weights, time - elapsed, rate);
    const Vector row = row_of_w(i);
    const Vector solved = k.solve(row);
    slope += (time - elapsed) * bend +
             gradient * (gradient + scale_ * (corner.x[i] - point.x[i]) - dot(row, corner.weights));
    bend = std::max(least_bend, bend - gradient * (gradient * (scale_ + dot(row, solved)) + 2 * dot(row, rate)));
    add_scaled(rate, gradient, solved);
    direction[i] = 0;
    elapsed = time;
  }
  const double rest = moving == 0 ? 0 : std::max(0.0, -slope / bend);
  add_scaled(corner.x, elapsed + rest, direction);
  add_scaled(corner.weights, rest, rate);
  box.clamp(corner.x);
  return corner;
}

/// From the corner to the model's minimum over the variables that are not at a bound there.
Vector Curvature::free_step(const Point& point, const Box& box, const Corner& corner) const {
  std::vector<size_t> free;
  std::vector<size_t> held;
  for (size_t i = 0; i < corner.x.size(); ++i) {
    (corner.x[i] > box.lower[i] && corner.x[i] < box.upper[i] ? free : held).push_back(i);
  }
  Vector step = point.gradient;  // first the model's gradient at the corner
  add_scaled(step, scale_, difference(corner.x, point.x));
  add_w_times(step, -1, corner.weights);
  for (const size_t i : held) step[i] = 0;
  add_w_times(step, 1 / scale_, Qr(middle(free, held)).solve(w_transposed_times(step)));  // by Woodbury's identity
  for (const size_t i : held) step[i] = 0;
  scale(step, -1 / scale_);
  return step;
}

Vector Curvature::direction(const Point& point, const Box& box) const {
  if (box.empty()) return unbounded_direction(point.gradient);
  const Corner corner = cauchy_point(point, box);
  const Vector step = free_step(point, box, corner);
  const auto toward = [&](double length) {
    Vector end = corner.x;
    add_scaled(end, length, step);
    box.clamp(end);
    return difference(end, point.x);
  };
  // Projecting the whole step fixes many variables at once, but may lead uphill. Stopping at the first bound cannot.
  Vector projected = toward(1);
  if (dot(projected, point.gradient) < 0) return projected;
  return toward(std::min(1.0, box.room(corner.x, step)));
}

}  // namespace treadle::sci
