// The f32 product. A tile is a few rows of `a`, read in place and broadcast, times one strip of `b`.
#pragma once

#include "treadle/backends/cpu/simd/vector.h"
#include "treadle/backends/cpu/training_routines.h"

namespace treadle::cpu::TREADLE_SET {

// With 32 vector registers the limit is the general ones: each row needs one for its address.
inline constexpr int tile_rows = registers == 32 ? 8 : 6;

TREADLE_INLINE void prefetch_floats(const float* first, int64_t count) {
  for (int64_t i = 0; i < count; i += 16) __builtin_prefetch(first + i);
}

TREADLE_INLINE void finish_vector(const StripProduct& product, Floats sums, int64_t row, int64_t column,
                                  int64_t count) {
  float* c = product.c + row * product.c_step + column;
  sums *= product.scale;
  if (product.adds) sums += load_first(c, count);
  if (product.addend != nullptr) sums += load_first(product.addend + row * product.addend_step + column, count);
  store_first(c, count, sums);
}

/// Out of line, since a tile at an edge is rare and its code long.
__attribute__((noinline)) inline void finish_edge(const StripProduct& product, const Floats* sums, int64_t row,
                                                  int64_t column) {
  for (int i = 0; i < 2 * smaller<int64_t>(tile_rows, product.rows - row); ++i) {
    const int64_t first = column + i % 2 * lanes;
    if (first < product.columns) finish_vector(product, sums[i], row + i / 2, first, product.columns - first);
  }
}

/// `a` starts at `row`. Rows that it lacks repeat its last.
__attribute__((noinline)) inline void multiply_tile(const StripProduct& product, const FloatMatrix& a, int64_t row,
                                                    int64_t column) {
  const int64_t rows = smaller<int64_t>(tile_rows, product.rows - row);
  const float* lines[tile_rows];
  TREADLE_UNROLL
  for (int i = 0; i < tile_rows; ++i) {
    const int64_t own = smaller<int64_t>(i, rows - 1);
    lines[i] = a.data + own * a.row_step;
    __builtin_prefetch(product.c + (row + own) * product.c_step + column + panel_rows - 1, 1);
    if (product.addend != nullptr)
      __builtin_prefetch(product.addend + (row + own) * product.addend_step + column + panel_rows - 1);
  }
  const float* b = product.b.data + column / panel_rows * product.b.strip_step;
  const int64_t a_step = a.column_step;
  const int64_t b_step = product.b.row_step;
  Floats sums[2 * tile_rows] = {};
  int64_t at = 0;
#pragma GCC unroll 2
  for (int64_t left = product.inner; left > 0; --left, at += a_step, b += b_step) {
    const Floats both[2] = {load<Floats>(b), load<Floats>(b + lanes)};
    TREADLE_UNROLL
    for (int i = 0; i < tile_rows; ++i) {
      const Floats value = repeat(lines[i][at]);
      sums[2 * i] = multiply_add(both[0], value, sums[2 * i]);
      sums[2 * i + 1] = multiply_add(both[1], value, sums[2 * i + 1]);
    }
  }
  if (rows < tile_rows || column + panel_rows > product.columns) {
    Floats spilled[2 * tile_rows];
    TREADLE_UNROLL
    for (int i = 0; i < 2 * tile_rows; ++i) spilled[i] = sums[i];
    return finish_edge(product, spilled, row, column);
  }
  const StripProduct own = product;  // which no store to c can change
  TREADLE_UNROLL
  for (int i = 0; i < 2 * tile_rows; ++i) finish_vector(own, sums[i], row + i / 2, column + i % 2 * lanes, lanes);
}

inline void multiply_strips(const StripProduct& product) {
  // Down a column, a tile would touch a cache line for each step. A copy pays where several strips read it.
  const bool gathers = product.a.row_step == 1 && product.a.column_step > tile_rows && product.inner <= chunk_values &&
                       product.columns > block_queries;
  float gathered[chunk_values][tile_rows];
  for (int64_t row = 0; row < product.rows; row += tile_rows) {
    FloatMatrix a = {product.a.data + row * product.a.row_step, product.a.row_step, product.a.column_step};
    if (gathers && row + tile_rows <= product.rows) {
      for (int64_t k = 0; k < product.inner; ++k)
        __builtin_memcpy(gathered[k], a.data + k * a.column_step, sizeof gathered[k]);
      a = {gathered[0], 1, tile_rows};
    }
    // Each of the first tiles asks for one of the next rows of a.
    int64_t ahead = product.a.column_step == 1 && product.columns > block_queries ? row + tile_rows : product.rows;
    const int64_t last = smaller(product.rows, row + 2 * tile_rows);
    for (int64_t column = 0; column < product.columns; column += panel_rows, ++ahead) {
      if (ahead < last) prefetch_floats(product.a.data + ahead * product.a.row_step, product.inner);
      multiply_tile(product, a, row, column);
    }
  }
}

/// Four runs of four values, from one matrix into the transposed place of another.
TREADLE_INLINE void transpose_square(const float* from, int64_t from_step, float* to, int64_t to_step) {
  using Four = float __attribute__((vector_size(16)));
  Four pairs[4];
  TREADLE_UNROLL
  for (int i = 0; i < 4; i += 2) {
    const auto first = load<Four>(from + i * from_step);
    const auto second = load<Four>(from + (i + 1) * from_step);
    pairs[i / 2] = __builtin_shufflevector(first, second, 0, 4, 1, 5);
    pairs[2 + i / 2] = __builtin_shufflevector(first, second, 2, 6, 3, 7);
  }
  TREADLE_UNROLL
  for (int i = 0; i < 4; i += 2) {
    store<Four>(to + i * to_step, __builtin_shufflevector(pairs[i], pairs[i + 1], 0, 1, 4, 5));
    store<Four>(to + (i + 1) * to_step, __builtin_shufflevector(pairs[i], pairs[i + 1], 2, 3, 6, 7));
  }
}

/// One strip of a source whose rows are not contiguous.
inline void pack_across(const FloatMatrix& source, int64_t rows, int64_t columns, float* out, int64_t out_step) {
  int64_t row = 0;
  for (; source.row_step == 1 && columns >= panel_rows && row + 4 <= rows; row += 4) {
    TREADLE_UNROLL
    for (int i = 0; i < panel_rows; i += 4)
      transpose_square(source.data + row + i * source.column_step, source.column_step, out + row * out_step + i,
                       out_step);
  }
  for (; row < rows; ++row) {
    for (int i = 0; i < panel_rows; ++i)
      out[row * out_step + i] = i < columns ? source.data[row * source.row_step + i * source.column_step] : 0;
  }
}

inline void pack_strips(const FloatMatrix& source, int64_t rows, int64_t columns, const Strips& out) {
  const int64_t strips = (columns + panel_rows - 1) / panel_rows;
  if (source.column_step != 1) {
    for (int64_t strip = 0; strip < strips; ++strip) {
      pack_across({source.data + strip * panel_rows * source.column_step, source.row_step, source.column_step}, rows,
                  columns - strip * panel_rows, out.data + strip * out.strip_step, out.row_step);
    }
    return;
  }
  for (int64_t row = 0; row < rows; ++row) {
    if (row + 8 < rows) prefetch_floats(source.data + (row + 8) * source.row_step, columns);
    for (int64_t i = 0; i < 2 * strips; ++i) {
      store(out.data + i / 2 * out.strip_step + row * out.row_step + i % 2 * lanes,
            load_first(source.data + row * source.row_step + i * lanes, columns - i * lanes));
    }
  }
}

}  // namespace treadle::cpu::TREADLE_SET
