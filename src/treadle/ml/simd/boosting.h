// The derivatives of boosting's losses, rounded to whole units.
#pragma once

#include "treadle/ml/routines.h"
#include "treadle/ml/simd/doubles.h"

namespace treadle::cpu::TREADLE_SET::estimators {

TREADLE_INLINE void store_gradients(ml::Gradient* to, Doubles slopes, Doubles curvatures) {
  const auto low = __builtin_bit_cast(Longs, slopes + wide_rounder);
  const auto high = __builtin_bit_cast(Longs, curvatures + wide_rounder);
  store(to, (low & 0xFFFFFFFF) | high << 32);
}

/// For a class of probability `p`. A curvature has four times the units of a slope.
TREADLE_INLINE void store_class(const ml::LossRows& rows, int64_t output, int64_t row, Doubles p, Doubles truth) {
  const Doubles scale = rows.weights != nullptr ? load_doubles(rows.weights + row) * rows.scale : spread(rows.scale);
  store_gradients(rows.gradients + output * rows.step + row, (p - truth) * scale, p * (1 - p) * 4 * scale);
}

inline double largest_residual(ml::LossRows rows) {
  Doubles largest{};
  for (int64_t row = rows.begin; row < rows.end; row += width) {
    const Doubles residuals = load_doubles(rows.scores + row) - load_doubles(rows.targets + row);
    largest = larger(largest, larger(residuals, -residuals));
  }
  return -least_of(-largest)[0];
}

inline void residual_gradients(ml::LossRows rows) {
  for (int64_t row = rows.begin; row < rows.end; row += width) {
    const Doubles residuals = load_doubles(rows.scores + row) - load_doubles(rows.targets + row);
    store_gradients(rows.gradients + row, residuals * rows.scale, spread(1));
  }
}

inline void logistic_gradients(ml::LossRows rows) {
  for (int64_t row = rows.begin; row < rows.end; row += width) {
    const Doubles scores = load_doubles(rows.scores + row);
    const Doubles odds = decay(smaller(scores, -scores));
    store_class(rows, 0, row, (scores < 0 ? odds : spread(1)) / (1 + odds), load_doubles(rows.targets + row));
  }
}

inline void multinomial_gradients(ml::LossRows rows, int64_t classes, double* scratch) {
  for (int64_t row = rows.begin; row < rows.end; row += width) {
    const double* scores = rows.scores + row;
    Doubles highest = load_doubles(scores);
    for (int64_t k = 1; k < classes; ++k) highest = larger(highest, load_doubles(scores + k * rows.step));
    Doubles total{};
    for (int64_t k = 0; k < classes; ++k) {
      const Doubles power = decay(load_doubles(scores + k * rows.step) - highest);
      store(scratch + k * width, power);
      total += power;
    }
    const Doubles labels = load_doubles(rows.targets + row);
    for (int64_t k = 0; k < classes; ++k) {
      const Doubles truth = labels == static_cast<double>(k) ? spread(1) : Doubles{};
      store_class(rows, k, row, load_doubles(scratch + k * width) / total, truth);
    }
  }
}

}  // namespace treadle::cpu::TREADLE_SET::estimators
