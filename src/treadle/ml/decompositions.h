// The decompositions of `ops`, on plain row-major matrices.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "treadle/core/tensor.h"

namespace treadle::ml {

/// Orthonormal vectors, each with its weight, from the heaviest down.
struct Spectrum {
  std::vector<double> values;
  std::vector<double> vectors;  // [values, width]
};

class Decomposer {
 public:
  explicit Decomposer(int threads);

  /// Of a symmetric [size, size].
  Spectrum eigen(const std::vector<double>& matrix, int64_t size) const;
  /// At least the first `count` of those, as precise, for a matrix without negative eigenvalues.
  Spectrum leading_eigen(const std::vector<double>& matrix, int64_t size, int64_t count) const;
  /// The singular values and right vectors of [rows, width]. `left` gets the left ones, as [values, rows].
  Spectrum singular(const std::vector<double>& matrix, int64_t width, std::vector<double>* left = nullptr) const;
  /// Orthonormal rows that span those of [rows, width], which are no more than the width.
  std::vector<double> orthonormal(const std::vector<double>& matrix, int64_t width) const;
  /// The lower factor of a symmetric [size, size], or nothing unless that is positive definite.
  std::optional<std::vector<double>> cholesky(const std::vector<double>& matrix, int64_t size) const;
  /// Solves the system whose `cholesky` is `lower`.
  std::vector<double> cholesky_solve(const std::vector<double>& lower, const std::vector<double>& side) const;

 private:
  Tensor tensor_of(const std::vector<double>& matrix, int64_t width) const;

  std::shared_ptr<Backend> backend_;
};

}  // namespace treadle::ml
