#include "treadle/ml/decompositions.h"

#include <algorithm>

#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/base/error.h"
#include "treadle/ml/matrix.h"
#include "treadle/ops/linalg/eigenvalues.h"
#include "treadle/ops/linalg/orthogonal.h"
#include "treadle/ops/linalg/solve.h"
#include "treadle/ops/shape/copy.h"

namespace treadle::ml {
namespace {

std::vector<double> columns_of(const Tensor& matrix) { return contiguous(matrix.transpose(0, 1)).read<double>(); }

}  // namespace

Decomposer::Decomposer(int threads) : backend_(cpu::make_backend({.threads = threads})) {}

Tensor Decomposer::tensor_of(const std::vector<double>& matrix, int64_t width) const {
  return Tensor::from(matrix, {std::ssize(matrix) / width, width}, *backend_);
}

Spectrum Decomposer::eigen(const std::vector<double>& matrix, int64_t size) const {
  const Eigenpairs pairs = symmetric_eigen(tensor_of(matrix, size));
  Spectrum spectrum{to_doubles(pairs.values), columns_of(pairs.vectors)};
  std::ranges::reverse(spectrum.values);
  for (int64_t i = 0; i < size / 2; ++i) {
    double* vectors = spectrum.vectors.data();
    std::swap_ranges(vectors + i * size, vectors + (i + 1) * size, vectors + (size - 1 - i) * size);
  }
  return spectrum;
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
