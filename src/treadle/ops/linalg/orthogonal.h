// Orthogonal decompositions of a [..., rows, columns], and what follows from them. Below, k is the smaller of rows and
// columns. Dtypes, batches and errors are as in solve.h.
#pragma once

#include <optional>

#include "treadle/core/tensor.h"

namespace treadle {

/// How many columns an orthogonal factor has.
enum class Basis {
  none,     // it is not computed, and is left undefined
  reduced,  // k
  complete,
};

struct QrFactors {
  Tensor q;  // [..., rows, k]
  Tensor r;  // [..., k, columns], upper triangular
};

/// By Householder reflections. With a complete basis, k is `rows`.
/// Op "qr": inputs (a), attributes Basis; outputs (r, q), or (r) alone.
QrFactors qr(const Tensor& a, Basis basis = Basis::reduced);

/// The matrix is u, times `values` on a diagonal, times vt.
struct SingularFactors {
  Tensor u;       // [..., rows, k]
  Tensor values;  // [..., k], descending
  Tensor vt;      // [..., k, columns]
};

/// Op "svd": inputs (a), attributes Basis; outputs (values, u, vt), or (values) alone.
SingularFactors svd(const Tensor& a, Basis basis = Basis::reduced);
inline Tensor singular_values(const Tensor& a) { return svd(a, Basis::none).values; }

// Below, a singular value counts as 0 up to `cutoff` times the greatest. The default is the epsilon of a's dtype times
// the larger of rows and columns.

/// i32 [...]
Tensor matrix_rank(const Tensor& a, std::optional<double> cutoff = {});

/// [..., columns, rows]
/// Op "pseudo_inverse": inputs (a), attributes double, the cutoff.
Tensor pseudo_inverse(const Tensor& a, std::optional<double> cutoff = {});

struct LeastSquaresFit {
  Tensor solution;         // [columns] or [columns, sides]
  Tensor residuals;        // [] or [sides]: the sum of the squared errors
  Tensor rank;             // i32 []
  Tensor singular_values;  // [k]
};

/// The shortest x that brings a [rows, columns] times x nearest to b, which is [rows] or [rows, sides].
LeastSquaresFit least_squares(const Tensor& a, const Tensor& b, std::optional<double> cutoff = {});

}  // namespace treadle
