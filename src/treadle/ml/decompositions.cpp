#include "treadle/ml/decompositions.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/base/error.h"
#include "treadle/ml/matrix.h"
#include "treadle/ml/numpy_random.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/linalg/eigenvalues.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/linalg/orthogonal.h"
#include "treadle/ops/linalg/solve.h"
#include "treadle/ops/shape/copy.h"

namespace treadle::ml {
namespace {

std::vector<double> columns_of(const Tensor& matrix) { return contiguous(matrix.transpose(0, 1)).read<double>(); }

Spectrum from_heaviest(const Eigenpairs& pairs) {
  Spectrum spectrum{to_doubles(pairs.values), columns_of(pairs.vectors)};
  std::ranges::reverse(spectrum.values);
  const int64_t count = pairs.vectors.size(1);
  const int64_t width = pairs.vectors.size(0);
  double* vectors = spectrum.vectors.data();
  for (int64_t i = 0; i < count / 2; ++i) {
    std::swap_ranges(vectors + i * width, vectors + (i + 1) * width, vectors + (count - 1 - i) * width);
  }
  return spectrum;
}

/// A Chebyshev polynomial of `a`, times `block`. It stays small for eigenvalues from 0 to `edge`, and grows fast above.
Tensor amplify(const Tensor& a, const Tensor& block, double edge, int degree) {
  Tensor earlier = block;
  Tensor latest = matmul(a, block) * (2 / edge) - block;
  for (int step = 1; step < degree; ++step) {
    earlier = std::exchange(latest, matmul(a, latest) * (4 / edge) - latest * 2.0 - earlier);
  }
  return latest;
}

}  // namespace

Decomposer::Decomposer(int threads) : backend_(cpu::make_backend({.threads = threads})) {}

Tensor Decomposer::tensor_of(const std::vector<double>& matrix, int64_t width) const {
  return Tensor::from(matrix, {std::ssize(matrix) / width, width}, *backend_);
}

Spectrum Decomposer::eigen(const std::vector<double>& matrix, int64_t size) const {
  return from_heaviest(symmetric_eigen(tensor_of(matrix, size)));
}

// Filtered subspace iteration (Zhou and Saad). Where that would not pay, or is slow to converge, all are computed.
Spectrum Decomposer::leading_eigen(const std::vector<double>& matrix, int64_t size, int64_t count) const {
  const int64_t width = count + std::max<int64_t>(14, count / 2);
  if (size < 200 || 6 * width > size) return eigen(matrix, size);
  const Tensor a = tensor_of(matrix, size);
  std::vector<double> start(size * width);
  std::ranges::generate(start, [random = NumpyRandom(0)]() mutable { return random.uniform() - 0.5; });
  Tensor block = tensor_of(start, width);
  for (int64_t spent = 0; spent * width < 16 * size;) {  // products with `a`
    const Tensor basis = qr(block).q;
    const Tensor image = matmul(a, basis);
    const Eigenpairs within = symmetric_eigen(matmul(basis.transpose(0, 1), image));
    block = matmul(basis, within.vectors);
    const std::vector<double> values = to_doubles(within.values);
    const Tensor residuals = (matmul(image, within.vectors) - block * within.values).slice(1, width - count, width);
    const auto is_small = [&](double residual) { return std::abs(residual) <= 1e-14 * values.back(); };
    if (std::ranges::all_of(to_doubles(residuals), is_small)) return from_heaviest({within.values, block});
    const double edge = std::max(values.front(), 1e-12 * values.back());
    // The first vector may grow by e^18 over the last, which then keeps half of its digits.
    const auto degree = static_cast<int>(std::clamp(18 / std::acosh(2 * values.back() / edge - 1), 1.0, 24.0));
    block = amplify(a, block, edge, degree);
    spent += degree + 4;
  }
  return eigen(matrix, size);
}

Spectrum Decomposer::singular(const std::vector<double>& matrix, int64_t width, std::vector<double>* left) const {
  const SingularFactors factors = svd(tensor_of(matrix, width));
  if (left != nullptr) *left = columns_of(factors.u);
  return {to_doubles(factors.values), to_doubles(factors.vt)};
}

std::vector<double> Decomposer::orthonormal(const std::vector<double>& matrix, int64_t width) const {
  return columns_of(qr(tensor_of(matrix, width).transpose(0, 1)).q);
}

std::optional<std::vector<double>> Decomposer::cholesky(const std::vector<double>& matrix, int64_t size) const {
  try {
    return to_doubles(treadle::cholesky(tensor_of(matrix, size)));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::numeric) throw;
    return std::nullopt;
  }
}

std::vector<double> Decomposer::cholesky_solve(const std::vector<double>& lower,
                                               const std::vector<double>& side) const {
  return to_doubles(treadle::cholesky_solve(tensor_of(lower, std::ssize(side)), tensor_of(side, 1)));
}

}  // namespace treadle::ml
