#include "treadle/sci/dense.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "treadle/sci/pair.h"

namespace treadle::sci {
namespace {

double total_of(const Pair (&sums)[4]) {
  const Pair both = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  return both[0] + both[1];
}

void rotate(Vector& a, Vector& b, double cosine, double sine) {
  for (size_t i = 0; i < a.size(); ++i) b[i] = sine * std::exchange(a[i], cosine * a[i] - sine * b[i]) + cosine * b[i];
}

}  // namespace

double dot(std::span<const double> a, std::span<const double> b) {
  Pair sums[4] = {};
  size_t i = 0;
  for (; i + 8 <= a.size(); i += 8) {
#pragma GCC unroll 4
    for (size_t j = 0; j < 4; ++j) sums[j] += load_pair(&a[i + 2 * j]) * load_pair(&b[i + 2 * j]);
  }
  double total = total_of(sums);
  for (; i < a.size(); ++i) total += a[i] * b[i];
  return total;
}

double norm(std::span<const double> x) {
  const double square = dot(x, x);
  if (std::isnan(square) || (square > 1e-280 && square < 1e280)) return std::sqrt(square);
  const double largest = largest_magnitude(x);
  if (largest == 0 || std::isinf(largest)) return largest;
  double total = 0;
  for (const double value : x) total += (value / largest) * (value / largest);
  return largest * std::sqrt(total);
}

double largest_magnitude(std::span<const double> x) {
  double largest = 0;
  for (const double value : x) largest = std::max(largest, std::abs(value));
  return largest;
}

bool all_finite(std::span<const double> x) {
  return std::ranges::all_of(x, [](double value) { return std::isfinite(value); });
}

void add_scaled(std::span<double> y, double factor, std::span<const double> x) {
  size_t i = 0;
  for (; i + 8 <= x.size(); i += 8) {
#pragma GCC unroll 4
    for (size_t j = 0; j < 8; j += 2) store_pair(&y[i + j], load_pair(&y[i + j]) + factor * load_pair(&x[i + j]));
  }
  for (; i < x.size(); ++i) y[i] += factor * x[i];
}

double add_scaled_and_dot(std::span<double> y, double factor, std::span<const double> x,
                          std::span<const double> other) {
  Pair sums[4] = {};
  size_t i = 0;
  for (; i + 8 <= x.size(); i += 8) {
#pragma GCC unroll 4
    for (size_t j = 0; j < 4; ++j) {
      const Pair moved = load_pair(&y[i + 2 * j]) + factor * load_pair(&x[i + 2 * j]);
      store_pair(&y[i + 2 * j], moved);
      sums[j] += moved * load_pair(&other[i + 2 * j]);
    }
  }
  add_scaled(y.subspan(i), factor, x.subspan(i));
  return total_of(sums) + dot(y.subspan(i), other.subspan(i));
}

void scale(std::span<double> x, double factor) {
  for (double& value : x) value *= factor;
}

Vector difference(std::span<const double> a, std::span<const double> b) {
  Vector result(a.begin(), a.end());
  add_scaled(result, -1, b);
  return result;
}

Qr::Qr(Columns matrix) : packed_(std::move(matrix)), diagonal_(packed_.size()) {
  for (size_t k = 0; k < packed_.size(); ++k) {
    const std::span<double> normal = std::span(packed_[k]).subspan(k);
    diagonal_[k] = -std::copysign(norm(normal), normal[0]);
    if (diagonal_[k] == 0) continue;
    normal[0] -= diagonal_[k];
    const double length = norm(normal);
    for (double& value : normal) value /= length;
    for (size_t j = k + 1; j < packed_.size(); ++j) reflect(k, packed_[j]);
  }
}

void Qr::reflect(size_t column, Vector& x) const {
  const std::span<const double> normal = std::span(packed_[column]).subspan(column);
  const std::span<double> part = std::span(x).subspan(column);
  add_scaled(part, -2 * dot(normal, part), normal);
}

Vector Qr::project(Vector b) const {
  for (size_t k = 0; k < packed_.size(); ++k) reflect(k, b);
  b.resize(packed_.size());
  return b;
}

Vector Qr::solve(Vector b) const {
  Vector x = project(std::move(b));
  for (size_t k = x.size(); k-- > 0;) {
    x[k] /= diagonal_[k];
    add_scaled(x, -x[k], std::span(packed_[k]).first(k));
  }
  return x;
}

Columns Qr::triangle() const {
  Columns result(packed_.size(), Vector(packed_.size()));
  for (size_t k = 0; k < packed_.size(); ++k) {
    std::copy_n(packed_[k].begin(), k, result[k].begin());
    result[k][k] = diagonal_[k];
  }
  return result;
}

Columns orthogonalize(Columns& matrix) {
  const size_t count = matrix.size();
  Columns rotations(count, Vector(count));
  for (size_t i = 0; i < count; ++i) rotations[i][i] = 1;
  constexpr int most_sweeps = 60;  // Jacobi's method converges quadratically, in about 10
  bool rotated = true;
  for (int sweep = 0; rotated && sweep < most_sweeps; ++sweep) {
    rotated = false;
    for (size_t i = 0; i < count; ++i) {
      for (size_t j = i + 1; j < count; ++j) {
        const double first = norm(matrix[i]);
        const double second = norm(matrix[j]);
        const double shared = dot(matrix[i], matrix[j]);
        if (std::abs(shared) <= 1e-15 * first * second) continue;
        const double ratio = (second - first) * (second + first) / (2 * shared);
        const double tangent = std::copysign(1.0, ratio) / (std::abs(ratio) + std::hypot(1.0, ratio));
        const double cosine = 1 / std::hypot(1.0, tangent);
        rotate(matrix[i], matrix[j], cosine, cosine * tangent);
        rotate(rotations[i], rotations[j], cosine, cosine * tangent);
        rotated = true;
      }
    }
  }
  return rotations;
}

}  // namespace treadle::sci
