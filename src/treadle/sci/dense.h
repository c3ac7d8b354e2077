// The vector arithmetic and the small decompositions that the solvers share. They run between two calls of an
// objective, on a few values or on one column, where dispatching an op would cost more than the work.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace treadle::sci {

using Vector = std::vector<double>;

/// Sums in one order on every machine.
double dot(std::span<const double> a, std::span<const double> b);
/// Without overflow or underflow of the squares.
double norm(std::span<const double> x);
double largest_magnitude(std::span<const double> x);
bool all_finite(std::span<const double> x);
/// y += factor * x
void add_scaled(std::span<double> y, double factor, std::span<const double> x);
/// The same, and then the product of y with `other`.
double add_scaled_and_dot(std::span<double> y, double factor, std::span<const double> x, std::span<const double> other);
void scale(std::span<double> x, double factor);
Vector difference(std::span<const double> a, std::span<const double> b);

/// A matrix as its columns.
using Columns = std::vector<Vector>;

/// Householder's decomposition of a matrix with no fewer rows than columns.
class Qr {
 public:
  explicit Qr(Columns matrix);

  /// The first entries of Q' b, one for each column.
  Vector project(Vector b) const;
  /// The x with the least |A x - b|. It is not finite where A is singular.
  Vector solve(Vector b) const;
  /// R, square.
  Columns triangle() const;

 private:
  void reflect(size_t column, Vector& x) const;

  Columns packed_;  // R above the diagonal, and unit normals of the mirrors from there down
  Vector diagonal_;
};

/// Rotates pairs of columns until `matrix` is U S of its singular value decomposition, and returns V.
Columns orthogonalize(Columns& matrix);

}  // namespace treadle::sci
