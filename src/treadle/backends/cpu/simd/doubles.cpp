// Products of f64 matrices. Compiled once for each instruction set; see cmake/instruction_sets.cmake.
#include "treadle/backends/cpu/double_routines.h"
#include "treadle/backends/cpu/simd/vector.h"

namespace treadle::cpu::TREADLE_SET {
namespace {

using Doubles = double __attribute__((vector_size(vector_bytes)));
constexpr int width = lanes / 2;

TREADLE_INLINE Doubles add_product(Doubles sum, Doubles a, Doubles b) {
#if defined(TREADLE_AVX512) || defined(TREADLE_AMX)
  return _mm512_fmadd_pd(a, b, sum);
#elif defined(TREADLE_AVX2)
  return _mm256_fmadd_pd(a, b, sum);
#elif defined(TREADLE_NEON)
  return vfmaq_f64(sum, a, b);
#else
  return a * b + sum;
#endif
}

// A tile's sums fill the registers, but for a row of b and a value of a. A sliver of a, one tile high, stays in the
// first cache while a block of b passes by from the second.
constexpr int tile_rows = registers == 32 ? 8 : width == 4 ? 6 : 4;
constexpr int tile_vectors = registers == 32 ? 3 : 2;
constexpr int tile_columns = tile_vectors * width;
constexpr int64_t block_inner = 256;
constexpr int64_t block_columns = 144;
static_assert(block_columns % tile_columns == 0 && block_inner * (block_columns + tile_rows) <= double_scratch_values);

/// Where a tile has too few rows, its last stands in for the rest.
struct Sliver {
  const double* data;
  int64_t rows[tile_rows];  // offsets
  int64_t step;
};

void multiply_tile(const Sliver& a, const double* panel, int64_t inner, double* y, int64_t y_step) {
  Doubles sums[tile_rows][tile_vectors];
  TREADLE_UNROLL
  for (int i = 0; i < tile_rows; ++i) {
    __builtin_prefetch(y + i * y_step);
    TREADLE_UNROLL
    for (int j = 0; j < tile_vectors; ++j) sums[i][j] = Doubles{};
  }
  const double* column = a.data;
  for (const double* end = panel + inner * tile_columns; panel < end; panel += tile_columns, column += a.step) {
    TREADLE_UNROLL
    for (int i = 0; i < tile_rows; ++i) {
      const Doubles value = column[a.rows[i]] - Doubles{};
      TREADLE_UNROLL
      for (int j = 0; j < tile_vectors; ++j) {
        sums[i][j] = add_product(sums[i][j], value, *reinterpret_cast<const Doubles*>(panel + j * width));
      }
    }
  }
  TREADLE_UNROLL
  for (int i = 0; i < tile_rows; ++i) {
    TREADLE_UNROLL
    for (int j = 0; j < tile_vectors; ++j) {
      double* place = y + i * y_step + j * width;
      store(place, load<Doubles>(place) + sums[i][j]);
    }
  }
}

void multiply_edge(const Sliver& a, const double* panel, int64_t inner, double* y, int64_t y_step, int64_t rows,
                   int64_t columns) {
  double tile[tile_rows * tile_columns] = {};
  multiply_tile(a, panel, inner, tile, tile_columns);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) y[i * y_step + j] += tile[i * tile_columns + j];
  }
}

/// x [inner, columns] as [panels, inner, panel_columns], padded with zeros.
template <int panel_columns>
void pack(DoubleMatrix x, int64_t inner, int64_t columns, double* packed) {
  const int64_t whole = x.column_step == 1 ? columns / panel_columns * panel_columns : 0;
  for (int64_t k = 0; whole > 0 && k < inner; ++k) {
    for (int64_t j = 0; j < whole; j += panel_columns) {
      __builtin_prefetch(x.data + (k + 8) * x.row_step + j);
      __builtin_memcpy(packed + j * inner + k * panel_columns, x.data + k * x.row_step + j, 8 * panel_columns);
    }
  }
  for (int64_t first = whole; first < columns; first += panel_columns) {
    for (int64_t k = 0; k < inner; ++k) {
      const double* from = x.data + k * x.row_step + first * x.column_step;
      double* to = packed + first * inner + k * panel_columns;
      TREADLE_UNROLL
      for (int j = 0; j < panel_columns; ++j) to[j] = first + j < columns ? from[j * x.column_step] : 0;
    }
  }
}

/// Rows that are contiguous, or are used only once, are read where they lie.
Sliver sliver_of(DoubleMatrix a, int64_t rows, int64_t inner, bool reused, double* room) {
  if (a.column_step != 1 && reused) {
    pack<tile_rows>({a.data, a.column_step, a.row_step}, inner, rows, room);
    a = {room, 1, tile_rows};
  }
  Sliver sliver{.data = a.data, .step = a.column_step};
  for (int64_t i = 0; i < tile_rows; ++i) sliver.rows[i] = smaller(i, rows - 1) * a.row_step;
  return sliver;
}

DoubleMatrix from_place(DoubleMatrix x, int64_t row, int64_t column) {
  return {x.data + row * x.row_step + column * x.column_step, x.row_step, x.column_step};
}

void multiply_block(const DoubleProduct& block, double* scratch) {
  pack<tile_columns>(block.b, block.inner, block.columns, scratch);
  for (int64_t i = 0; i < block.rows && i + block.first_column < block.columns; i += tile_rows) {
    const int64_t rows = smaller<int64_t>(tile_rows, block.rows - i);
    const int64_t first = larger<int64_t>(0, i + block.first_column) / tile_columns * tile_columns;
    const Sliver a = sliver_of(from_place(block.a, i, 0), rows, block.inner, block.columns - first > tile_columns,
                               scratch + block_inner * block_columns);
    for (int64_t j = first; j < block.columns; j += tile_columns) {
      const int64_t columns = smaller<int64_t>(tile_columns, block.columns - j);
      double* y = block.y + i * block.y_row_step + j;
      if (rows == tile_rows && columns == tile_columns) {
        multiply_tile(a, scratch + j * block.inner, block.inner, y, block.y_row_step);
      } else {
        multiply_edge(a, scratch + j * block.inner, block.inner, y, block.y_row_step, rows, columns);
      }
    }
  }
}

void multiply(const DoubleProduct& product, double* scratch) {
  for (int64_t k = 0; k < product.inner; k += block_inner) {
    for (int64_t j = 0; j < product.columns; j += block_columns) {
      multiply_block({.a = from_place(product.a, 0, k),
                      .b = from_place(product.b, k, j),
                      .y = product.y + j,
                      .y_row_step = product.y_row_step,
                      .rows = product.rows,
                      .inner = smaller(block_inner, product.inner - k),
                      .columns = smaller(block_columns, product.columns - j),
                      .first_column = product.first_column - j},
                     scratch);
    }
  }
}

double dot_product(const double* a, const double* b, int64_t count) {
  Doubles sums[4] = {};
  int64_t k = 0;
  for (; k + 4 * width <= count; k += 4 * width) {
    TREADLE_UNROLL
    for (int j = 0; j < 4; ++j) {
      sums[j] = add_product(sums[j], load<Doubles>(a + k + j * width), load<Doubles>(b + k + j * width));
    }
  }
  for (; k + width <= count; k += width) sums[0] = add_product(sums[0], load<Doubles>(a + k), load<Doubles>(b + k));
  const Doubles all = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  double total = 0;
  for (; k < count; ++k) total += a[k] * b[k];
  TREADLE_UNROLL
  for (int j = 0; j < width; ++j) total += all[j];
  return total;
}

/// y += the sum of `count` columns of a, each times its weight. It is not fused, so that the last rows round like the
/// rest.
template <int count>
TREADLE_INLINE void add_columns(const double* a, int64_t step, const double* weights, int64_t rows, double* y) {
  const auto add = [&]<class T>(T, int64_t i) {
    T sum = load<T>(a + i) * weights[0];
    TREADLE_UNROLL
    for (int k = 1; k < count; ++k) sum += load<T>(a + k * step + i) * weights[k];
    store(y + i, load<T>(y + i) + sum);
  };
  int64_t i = 0;
  for (; i + width <= rows; i += width) add(Doubles{}, i);
  for (; i < rows; ++i) add(0.0, i);
}

void multiply_vector(const DoubleProduct& product) {
  const auto [a, row_step, step] = product.a;
  const double* b = product.b.data;
  if (step == 1) {
    for (int64_t i = 0; i < product.rows; ++i) product.y[i] += dot_product(a + i * row_step, b, product.inner);
    return;
  }
  int64_t k = 0;
  for (; k + 4 <= product.inner; k += 4) add_columns<4>(a + k * step, step, b + k, product.rows, product.y);
  for (; k < product.inner; ++k) add_columns<1>(a + k * step, step, b + k, product.rows, product.y);
}

}  // namespace

extern constinit const DoubleRoutines double_routines{.multiply = multiply, .multiply_vector = multiply_vector};

}  // namespace treadle::cpu::TREADLE_SET
