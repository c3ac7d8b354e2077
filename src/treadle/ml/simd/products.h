// Products of a table's rows, read where they lie, with a small matrix or with themselves.
#pragma once

#include "treadle/ml/routines.h"
#include "treadle/ml/simd/doubles.h"

namespace treadle::cpu::TREADLE_SET::estimators {

/// Walks through the rows that come next, so that memory works while the arithmetic does.
struct Lookahead {
  const char* next;
  int64_t pace;  // bytes

  TREADLE_INLINE void step() {
    __builtin_prefetch(next, 0, 2);
    next += pace;
  }
};

/// Sums that stay in registers.
template <class Vector, int rows, int vectors>
struct Tile {
  Vector sums[rows][vectors];

  /// Row i of a starts at `offsets[i]`.
  template <class T>
  TREADLE_INLINE Tile(const T* a, const int64_t (&offsets)[rows], int64_t a_step, const T* b, int64_t b_step,
                      int64_t inner, Lookahead& ahead) {
    TREADLE_UNROLL
    for (int i = 0; i < rows * vectors; ++i) sums[i / vectors][i % vectors] = Vector{};
    Lookahead local = ahead;
    _Pragma("GCC unroll 2") for (const T* end = b + inner * b_step; b != end; a += a_step, b += b_step) {
      local.step();
      TREADLE_UNROLL
      for (int i = 0; i < rows; ++i) {
        const Vector value = a[offsets[i]] - Vector{};
        TREADLE_UNROLL
        for (int j = 0; j < vectors; ++j) {
          sums[i][j] = fused(value, load<Vector>(b + j * (vector_bytes / sizeof(T))), sums[i][j]);
        }
      }
    }
    ahead = local;
  }
};

/// All rows of `vectors` vectors of columns.
template <int rows, int vectors>
void multiply_columns(const ml::Product& product, int64_t column) {
  const bool fetches = product.next != nullptr && column == 0;
  Lookahead ahead{reinterpret_cast<const char*>(fetches ? product.next : product.a), fetches ? 8 * rows : 0};
  const int64_t step = product.columns;
  for (int64_t first = 0; first < product.rows; first += rows) {
    // Where rows are lacking the last stands in, and is stored again. A branch here makes g++ spill the sums.
    const int64_t last = product.rows - first - 1;
    int64_t offsets[rows];
    TREADLE_UNROLL
    for (int i = 0; i < rows; ++i) offsets[i] = smaller<int64_t>(i, last) * product.row_step;
    Tile<Doubles, rows, vectors> tile(product.a + first * product.row_step, offsets, product.inner_step,
                                      product.b + column, step, product.inner, ahead);
    double* y = product.y + first * step + column;
    const double* start = product.start != nullptr ? product.start + column : y;
    const int64_t start_step = product.start != nullptr ? 0 : step;
    TREADLE_UNROLL
    for (int i = 0; i < rows; ++i) {
      const double* from = start + smaller<int64_t>(i, last) * start_step;
      TREADLE_UNROLL
      for (int j = 0; j < vectors; ++j) tile.sums[i][j] += load_doubles(from + j * width);
    }
    TREADLE_UNROLL
    for (int i = 0; i < rows; ++i) {
      double* to = y + smaller<int64_t>(i, last) * step;
      TREADLE_UNROLL
      for (int j = 0; j < vectors; ++j) store(to + j * width, tile.sums[i][j]);
    }
  }
}

/// One column, for contiguous rows.
inline void multiply_by_dots(const ml::Product& product) {
  const int64_t inner = product.inner;
  const double* b = product.b;
  for (int64_t i = 0; i < product.rows; ++i) {
    const double* a = product.a + i * product.row_step;
    Doubles even{};
    Doubles odd{};
    int64_t k = 0;
    for (; k + 2 * width <= inner; k += 2 * width) {
      __builtin_prefetch(a + k + 512);
      even = fused(load_doubles(a + k), load_doubles(b + k), even);
      odd = fused(load_doubles(a + k + width), load_doubles(b + k + width), odd);
    }
    if (k + width <= inner) {
      even = fused(load_doubles(a + k), load_doubles(b + k), even);
      k += width;
    }
    double total = product.start != nullptr ? *product.start : product.y[i];
    TREADLE_KEEP_LOOP
    for (; k < inner; ++k) total += a[k] * b[k];
    product.y[i] = total + total_of(even + odd);
  }
}

/// One column, for contiguous columns: `count` of them at once.
template <int count>
TREADLE_INLINE void add_weighted(const ml::Product& product, int64_t k, Lookahead& ahead) {
  const double* a = product.a + k * product.inner_step;
  double weights[count];
  TREADLE_UNROLL
  for (int j = 0; j < count; ++j) weights[j] = product.b[k + j];
  const int64_t step = product.inner_step;
  const int64_t rows = product.rows;
  double* y = product.y;
  int64_t i = 0;
  for (; i + width <= rows; i += width) {
    Doubles sum = load_doubles(y + i);
    TREADLE_UNROLL
    for (int j = 0; j < count; ++j) {
      if (j * width % 8 == 0) ahead.step();
      sum = fused(load_doubles(a + j * step + i), spread(weights[j]), sum);
    }
    store(y + i, sum);
  }
  TREADLE_KEEP_LOOP
  for (; i < rows; ++i) {
    double sum = 0;
    TREADLE_UNROLL
    for (int j = 0; j < count; ++j) sum += a[j * step + i] * weights[j];
    y[i] += sum;
  }
}

inline void multiply(const ml::Product& product) {
  if (product.columns == 1 && product.inner_step == 1) return multiply_by_dots(product);
  if (product.columns == 1) {
    Lookahead ahead{reinterpret_cast<const char*>(product.next != nullptr ? product.next : product.a), 64};
    int64_t k = 0;
    for (; k + 8 <= product.inner; k += 8) add_weighted<8>(product, k, ahead);
    for (; k < product.inner; ++k) add_weighted<1>(product, k, ahead);
    return;
  }
  int64_t column = 0;
  int64_t left = product.columns / width;
  for (; left == 3 || left > 4; left -= 3, column += 3 * width) multiply_columns<4, 3>(product, column);
  for (; left >= 2; left -= 2, column += 2 * width) multiply_columns<6, 2>(product, column);
  if (left == 1) multiply_columns<8, 1>(product, column);
}

/// The rows are packed into panels, three vectors wide, which serve as both factors.
template <class T, class Vector>
class Gram {
 public:
  static void add(const ml::GramRows<T>& rows) {
    const int64_t columns = rows.columns + (rows.y != nullptr ? 1 : 0);
    const int64_t vectors = (columns + values - 1) / values;
    pack(rows, vectors * values);
    const int64_t tiles = (columns / tile_rows + 1) * (vectors / 3 + 2) / 2;
    Lookahead ahead{reinterpret_cast<const char*>(rows.x + rows.rows * rows.columns),
                    smaller<int64_t>(64, rows.columns * static_cast<int64_t>(sizeof(T)) / tiles + 1)};
    for (int64_t first = 0; first < vectors; first += 3) {
      const int64_t end = smaller(first + 3, vectors);
      for (int64_t vector = first; vector < end; ++vector) add_sums(rows, vector * values);
      for (int64_t row = 0; row < smaller(end * values, columns); row += tile_rows) {
        const int64_t begin = larger(first, row / values);  // what lies below the diagonal is not needed
        if (end - begin == 3) add_tile<3>(rows, row, begin * values, ahead);
        if (end - begin == 2) add_tile<2>(rows, row, begin * values, ahead);
        if (end - begin == 1) add_tile<1>(rows, row, begin * values, ahead);
      }
    }
  }

 private:
  static constexpr int values = vector_bytes / sizeof(T);
  static constexpr int panel = 3 * values;
  static constexpr int tile_rows = values == 2 ? 3 : registers == 32 && values >= 8 ? 8 : 4;
  static_assert(panel % tile_rows == 0 && ml::GramRows<T>::step_multiple % panel == 0);

  static T* column_at(const ml::GramRows<T>& rows, int64_t column) {
    return rows.scratch + column / panel * panel * rows.rows + column % panel;
  }

  static void pack(const ml::GramRows<T>& rows, int64_t padded) {
    const int64_t count = rows.rows;
    const int64_t step = rows.columns;
    int64_t column = 0;
    for (; column + panel <= step; column += panel) pack_vectors<3>(rows, column);
    for (; column + values <= step; column += values) pack_vectors<1>(rows, column);
    for (; column < (padded + tile_rows - 1) / tile_rows * tile_rows; ++column) {
      T* to = column_at(rows, column);
      const T shift = rows.shift[column];
      if (column < step) {
        for (int64_t i = 0; i < count; ++i) to[i * panel] = rows.x[i * step + column] - shift;
      } else if (column == step && rows.y != nullptr) {
        for (int64_t i = 0; i < count; ++i) to[i * panel] = static_cast<T>(rows.y[i] - shift);
      } else {
        for (int64_t i = 0; i < count; ++i) to[i * panel] = 0;
      }
    }
  }

  template <int vectors>
  static void pack_vectors(const ml::GramRows<T>& rows, int64_t column) {
    T* to = column_at(rows, column);
    const T* from = rows.x + column;
    const T* shift = rows.shift + column;
    const int64_t step = rows.columns;
    for (const T* end = to + rows.rows * panel; to != end; to += panel, from += step) {
      TREADLE_UNROLL
      for (int j = 0; j < vectors * values; j += values)
        store(to + j, load<Vector>(from + j) - load<Vector>(shift + j));
    }
  }

  static void add_sums(const ml::GramRows<T>& rows, int64_t column) {
    const T* from = column_at(rows, column);
    Vector even{};
    Vector odd = rows.rows % 2 == 1 ? load<Vector>(from + (rows.rows - 1) * panel) : Vector{};
    for (int64_t i = 0; i + 1 < rows.rows; i += 2) {
      even += load<Vector>(from + i * panel);
      odd += load<Vector>(from + (i + 1) * panel);
    }
    add_to(rows.sums + column, even + odd);
  }

  template <int vectors>
  static void add_tile(const ml::GramRows<T>& rows, int64_t row, int64_t column, Lookahead& ahead) {
    double* to = rows.products + row * rows.step + column;
    int64_t offsets[tile_rows];
    TREADLE_UNROLL
    for (int i = 0; i < tile_rows; ++i) offsets[i] = i;
    const Tile<Vector, tile_rows, vectors> tile(column_at(rows, row), offsets, panel, column_at(rows, column), panel,
                                                rows.rows, ahead);
    TREADLE_UNROLL
    for (int i = 0; i < tile_rows * vectors; ++i) {
      add_to(to + i / vectors * rows.step + i % vectors * values, tile.sums[i / vectors][i % vectors]);
    }
  }
};

}  // namespace treadle::cpu::TREADLE_SET::estimators
