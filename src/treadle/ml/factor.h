#pragma once

#include <span>
#include <vector>

#include "treadle/base/thread_pool.h"
#include "treadle/ml/matrix.h"

namespace treadle::ml {

/// A small matrix that multiplies a table's rows: each row gives `outputs` values, its dot products plus the offsets.
class Factor {
 public:
  /// `weights` is [outputs, inputs]. Results are `step()` apart, with `padding` between them.
  Factor(std::span<const double> weights, std::span<const double> offsets, double padding = 0,
         bool whole_vectors = false);

  int64_t step() const { return step_; }

  /// `results` is [count, step]. Meanwhile it fetches as many bytes as the rows have from `next`.
  void apply(const double* rows, int64_t count, double* results, const void* next = nullptr) const;
  /// Adds the rows, transposed, times `results` to `sums`, which is [inputs, step]. It fetches the rows that follow.
  void add_transposed(const double* rows, int64_t count, const double* results, double* sums) const;
  /// Such sums as [outputs, inputs].
  std::vector<double> unpack(const double* sums) const;

  /// [rows, outputs]
  std::vector<double> apply(const Matrix& x, ThreadPool& pool) const;

 private:
  int64_t outputs_;
  int64_t inputs_;
  int64_t step_;
  Tensor weights_;               // f64 [inputs, step], which starts on a cache line
  std::vector<double> offsets_;  // [step]
};

/// The first multiple of 64 bytes in a buffer.
template <class T>
T* on_cache_line(T* buffer) {
  return buffer + -reinterpret_cast<uintptr_t>(buffer) % 64 / sizeof(T);
}

inline const void* row_address(const Matrix& x, int64_t row) {
  return x.visit([&](const auto* values) -> const void* { return values + row * x.columns(); });
}

/// [outputs]: the offsets with which `weights` act on rows less `center`.
std::vector<double> offsets_for_center(std::span<const double> weights, std::span<const double> center);

/// x less `center`, as [rows, columns].
std::vector<double> centered(const Matrix& x, std::span<const double> center);

/// (z w - y)' z in one pass, where z is x less `center`. `weights` and the result are [outputs, columns]. `y` is empty
/// for zeros, or else there is one output.
std::vector<double> normal_product(const Matrix& x, std::span<const double> center, std::span<const double> weights,
                                   std::span<const double> y, ThreadPool& pool);

}  // namespace treadle::ml
