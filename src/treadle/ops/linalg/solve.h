// Square systems. Every matrix may have leading dimensions, as a batch. The work is done in f64, and the result has
// the inputs' float dtype; integers give f64. A value that is not finite is an error of the kind `numeric`.
#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// Row i of lower times upper is row `rows[i]` of the matrix.
struct LuFactors {
  Tensor rows;   // i32 [..., size]
  Tensor lower;  // with ones on its diagonal
  Tensor upper;
};

/// With partial pivoting. A singular matrix has factors too.
/// Op "lu": inputs (a); outputs (rows, lower, upper, the i32 sign of the permutation).
LuFactors lu(const Tensor& a);

/// The lower triangular L for which L times its transpose is a. Only a's lower triangle counts. It is an error if a is
/// not positive definite.
/// Op "cholesky": inputs (a).
Tensor cholesky(const Tensor& a);

/// The x for which a times x is b. b is one vector [size], or [..., size, columns]; leading dimensions broadcast. It
/// is an error if a is singular to working precision, even with its rows and columns scaled.
/// Op "solve": inputs (a, b), with equal leading dimensions.
Tensor solve(const Tensor& a, const Tensor& b);

enum class Triangle { lower, upper };

/// The same where only one triangle of a counts. A zero on the diagonal is an error.
/// Op "solve_triangular": inputs (a, b), attributes Triangle.
Tensor solve_triangular(const Tensor& a, const Tensor& b, Triangle triangle);
/// The same for the matrix whose `cholesky` is `lower`.
Tensor cholesky_solve(const Tensor& lower, const Tensor& b);

Tensor inverse(const Tensor& a);
/// [...]
Tensor determinant(const Tensor& a);

/// For a singular matrix, 0 and minus infinity.
struct LogDeterminant {
  Tensor sign;
  Tensor log_magnitude;
};

LogDeterminant log_determinant(const Tensor& a);

}  // namespace treadle
