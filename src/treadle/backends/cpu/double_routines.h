// The vector routines for f64. Like those of routines.h, they are compiled once for each instruction set.
#pragma once

#include <cstdint>

namespace treadle::cpu {

struct Routines;

/// Steps count values.
struct DoubleMatrix {
  const double* data;
  int64_t row_step;
  int64_t column_step;
};

/// y [rows, columns] += a [rows, inner] times b [inner, columns].
struct DoubleProduct {
  DoubleMatrix a;
  DoubleMatrix b;
  double* y;
  int64_t y_row_step;
  int64_t rows;
  int64_t inner;
  int64_t columns;
  /// Row i needs no column before i + first_column. Those may be left as they are.
  int64_t first_column;
};

/// The doubles that `multiply` packs into, from a multiple of 64 bytes.
inline constexpr int64_t double_scratch_values = 256 * (144 + 8);

struct DoubleRoutines {
  /// Each value adds its terms in order, so it does not depend on how a product is cut into rows and columns.
  void (*multiply)(const DoubleProduct& product, double* scratch);
  /// For one column, where b and y are contiguous and so are a's rows or its columns.
  void (*multiply_vector)(const DoubleProduct& product);
};

/// Those of the same instruction set.
const DoubleRoutines& double_routines_of(const Routines& routines);

}  // namespace treadle::cpu
