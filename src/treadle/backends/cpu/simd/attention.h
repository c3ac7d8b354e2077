// Queries against one span of cached keys and values, as two small matrix products that read each tile once for
// several rows. A row adds up the keys that it sees, in order and no others, so its result does not depend on its
// neighbours.
#pragma once

#include "treadle/backends/cpu/cache/kv_layout.h"
#include "treadle/backends/cpu/simd/vector.h"

namespace treadle::cpu::TREADLE_SET {

struct F32Tiles {
  static constexpr size_t bytes = f32_tile_bytes;

  /// A vector of one line of a tile, from `column`.
  template <Layout>
  static TREADLE_INLINE Floats get(const std::byte* tile, int line, int column) {
    return load<Floats>(tile + 4 * (line * tile_side + column));
  }
};

struct F16Tiles {
  static constexpr size_t bytes = f16_tile_bytes;

  template <Layout>
  static TREADLE_INLINE Floats get(const std::byte* tile, int line, int column) {
    return load_f16(tile + 2 * (line * tile_side + column));
  }
};

/// Codes of one byte, with an f16 factor for each token.
template <DType dtype>
struct ByteTiles {
  static constexpr size_t bytes = q8_0_tile_bytes;

  template <Layout layout>
  static TREADLE_INLINE Floats get(const std::byte* tile, int line, int column) {
    const std::byte* scales = tile + tile_side * tile_side;
    const Floats codes = levels(tile + line * tile_side + column);
    if constexpr (layout == Layout::keys) return codes * load_f16(scales + 2 * column);
    const Ints repeated = repeat(static_cast<int32_t>(load<uint16_t>(scales + 2 * line) * 0x10001U));
    return codes * load_f16(&repeated);
  }

  static TREADLE_INLINE Floats levels(const std::byte* codes) {
    if constexpr (dtype == DType::q8_0) return to_floats(load_i8(codes));
    // As in quant::from_e4m3. Widening has put a copy of the sign where the f16 has it.
    using Bytes = int8_t __attribute__((vector_size(lanes)));
    using Halves = uint16_t __attribute__((vector_size(2 * lanes)));
    const Halves bits = __builtin_convertvector(load<Bytes>(codes), Halves) << 7 & 0xBF80;
    return load_f16(&bits);
  }
};

/// The rows of a span that are worked on together.
template <class Tiles, int rows>
class RowTile {
 public:
  /// The first row tile of a span prefetches: the values while it reads the keys, then the next span's keys.
  TREADLE_INLINE RowTile(const AttentionSpan& span, int first) : span_(span), first_(first) {
    for (int row = first; row < first + rows; ++row) {
      shared_begin_ = larger(shared_begin_, span.begins[row]);
      shared_end_ = smaller(shared_end_, span.ends[row]);
      if (span.begins[row] >= span.ends[row]) continue;
      begin_ = smaller(begin_, span.begins[row]);
      end_ = larger(end_, span.ends[row]);
    }
  }

  TREADLE_INLINE void attend() {
    if (begin_ >= end_) return;
    for (int key = begin_ / panel_rows * panel_rows; key < end_; key += panel_rows) score(key);
    for (int row = 0; row < rows && (span_.soft_cap > 0 || span_.slopes != nullptr); ++row) adjust(row);
    find_maxima();
    soften();
    for (int column = 0; column < span_.values.width; column += panel_rows) weigh(column);
  }

 private:
  static constexpr float unseen = -__builtin_inff();

  TREADLE_INLINE const std::byte* tile_at(const PagedHead& head, int page, int value) const {
    return head.tiles + head.pages[page] * head.page_stride + value / tile_side * Tiles::bytes;
  }

  /// sums += factors[row][line] * tile[line][column ...], over the lines from `begin` to `end`.
  template <Layout layout>
  static TREADLE_INLINE void add_lines(const std::byte* tile, int column, int begin, int end, const float* factors,
                                       int64_t stride, const std::byte* ahead, Floats (&sums)[rows][2]) {
    constexpr int step_bytes = Tiles::bytes * panel_rows / (tile_side * tile_side);  // that one line's step reads
    ahead += column / panel_rows * tile_side * step_bytes;
#pragma GCC unroll 2
    for (int line = begin; line < end; ++line) {
      TREADLE_UNROLL
      for (int i = 0; i < step_bytes; i += 64) __builtin_prefetch(ahead + line * step_bytes + i, 0, 2);
      const Floats both[2] = {Tiles::template get<layout>(tile, line, column),
                              Tiles::template get<layout>(tile, line, column + lanes)};
      TREADLE_UNROLL
      for (int row = 0; row < rows; ++row) {
        const Floats factor = repeat(factors[row * stride + line]);
        sums[row][0] = multiply_add(both[0], factor, sums[row][0]);
        sums[row][1] = multiply_add(both[1], factor, sums[row][1]);
      }
    }
  }

  static TREADLE_INLINE void store_sums(const Floats (&sums)[rows][2], float* out, int64_t stride) {
    TREADLE_UNROLL
    for (int i = 0; i < 2 * rows; ++i) store(out + i / 2 * stride + i % 2 * lanes, sums[i / 2][i % 2]);
  }

  /// The scores of two vectors of keys.
  TREADLE_INLINE void score(int key) {
    const int width = span_.keys.width;
    const int page = key / tile_side;
    Floats sums[rows][2] = {};
    for (int value = 0; value < width; value += tile_side) {
      const std::byte* tile = tile_at(span_.keys, page, value);
      add_lines<Layout::keys>(tile, key % tile_side, 0, smaller(tile_side, width - value),
                              span_.queries + first_ * width + value, width,
                              first_ == 0 ? tile_at(span_.values, page, value) : tile, sums);
    }
    store_sums(sums, weights_[0] + key, span_tokens);
  }

  /// Caps a row's scores, and then lowers them by their distance.
  TREADLE_INLINE void adjust(int row) {
    const float cap = span_.soft_cap;
    for (int key = begin_ / lanes * lanes; key < end_; key += lanes) {
      auto scores = load<Floats>(weights_[row] + key);
      if (cap > 0) scores = cap - 2 * cap / (exponential(scores * (2 / cap)) + 1.0f);
      if (span_.slopes != nullptr) {
        const Floats offsets = to_floats(lane_numbers() + (key - span_.places[first_ + row]));
        scores -= larger(offsets, -offsets) * span_.slopes[first_ + row];
      }
      store(weights_[row] + key, scores);
    }
  }

  /// In one vector of keys, gives those that a row does not see a score of minus infinity.
  TREADLE_INLINE void hide_unseen(int key) {
    const Ints keys = lane_numbers() + key;
    for (int row = 0; row < rows; ++row) {
      auto scores = load<Floats>(weights_[row] + key);
      scores = keys >= span_.begins[first_ + row] ? scores : repeat(unseen);
      store(weights_[row] + key, keys < span_.ends[first_ + row] ? scores : repeat(unseen));
    }
  }

  /// Here and in `soften` the rows go side by side, since each alone is one chain of latencies.
  TREADLE_INLINE void find_maxima() {
    Floats largest[rows];
    TREADLE_UNROLL
    for (Floats& one : largest) one = repeat(unseen);
    for (int key = begin_ / lanes * lanes; key < end_; key += lanes) {
      if (key < shared_begin_ || key + lanes > shared_end_) hide_unseen(key);
      TREADLE_UNROLL
      for (int row = 0; row < rows; ++row) largest[row] = larger(largest[row], load<Floats>(weights_[row] + key));
    }
    TREADLE_UNROLL
    for (int row = 0; row < rows; ++row)
      span_.maxima[first_ + row] = span_.begins[first_ + row] < span_.ends[first_ + row] ? largest_of(largest[row]) : 0;
  }

  /// Turns the scores into exp(score - maximum).
  TREADLE_INLINE void soften() {
    const float* maxima = span_.maxima + first_;
    Floats totals[rows] = {};
    for (int key = begin_ / lanes * lanes; key < end_; key += lanes) {
      TREADLE_UNROLL
      for (int row = 0; row < rows; ++row) {
        const Floats weight = exponential(load<Floats>(weights_[row] + key) - maxima[row]);
        store(weights_[row] + key, weight);
        totals[row] += weight;
      }
    }
    TREADLE_UNROLL
    for (int row = 0; row < rows; ++row) span_.totals[first_ + row] = sum_of(totals[row]);
  }

  /// `add_lines` for keys that only some rows see. A weight of 0 would not do, since a value may be infinite.
  TREADLE_INLINE void add_where_seen(const std::byte* tile, int column, int begin, int end,
                                     Floats (&sums)[rows][2]) const {
    for (int key = begin; key < end; ++key) {
      const Floats both[2] = {Tiles::template get<Layout::values>(tile, key % tile_side, column),
                              Tiles::template get<Layout::values>(tile, key % tile_side, column + lanes)};
      TREADLE_UNROLL
      for (int row = 0; row < rows; ++row) {
        if (key < span_.begins[first_ + row] || key >= span_.ends[first_ + row]) continue;
        sums[row][0] = multiply_add(both[0], repeat(weights_[row][key]), sums[row][0]);
        sums[row][1] = multiply_add(both[1], repeat(weights_[row][key]), sums[row][1]);
      }
    }
  }

  /// Two vectors of each row's weighted sum of values.
  TREADLE_INLINE void weigh(int column) {
    constexpr int span_pages = span_tokens / tile_side;
    Floats sums[rows][2] = {};
    for (int page = begin_ / tile_side; page * tile_side < end_; ++page) {
      const int key = page * tile_side;
      const std::byte* tile = tile_at(span_.values, page, column);
      const bool prefetches = first_ == 0 && page + span_pages < span_.page_count;
      const int end = smaller(key + tile_side, end_);
      const int shared_begin = smaller(end, larger(key, shared_begin_));
      const int shared_end = larger(shared_begin, smaller(end, shared_end_));
      add_where_seen(tile, column % tile_side, larger(key, begin_), shared_begin, sums);
      add_lines<Layout::values>(tile, column % tile_side, shared_begin - key, shared_end - key, weights_[0] + key,
                                span_tokens, prefetches ? tile_at(span_.keys, page + span_pages, column) : tile, sums);
      add_where_seen(tile, column % tile_side, shared_end, end, sums);
    }
    const int64_t stride = (span_.values.width + tile_side - 1) / tile_side * tile_side;
    store_sums(sums, span_.weighted + first_ * stride + column, stride);
  }

  const AttentionSpan& span_;
  int first_;
  int begin_ = span_tokens;  // the keys that any of the rows sees
  int end_ = 0;
  int shared_begin_ = 0;  // those that all of them see
  int shared_end_ = span_tokens;
  alignas(64) float weights_[rows][span_tokens];
};

template <class Tiles, int rows>
__attribute__((noinline)) void attend_rows(const AttentionSpan& span, int first) {
  RowTile<Tiles, rows>(span, first).attend();
}

template <class Tiles>
void attend_tiles(const AttentionSpan& span) {
  int first = 0;
  if constexpr (registers == 32) {
    for (; span.rows - first >= 8; first += 8) attend_rows<Tiles, 8>(span, first);
  } else {
    for (; span.rows - first >= 6 && span.rows - first != 8; first += 6) attend_rows<Tiles, 6>(span, first);
  }
  for (; span.rows - first >= 4; first += 4) attend_rows<Tiles, 4>(span, first);
  if (span.rows - first == 3) attend_rows<Tiles, 3>(span, first);
  if (span.rows - first == 2) attend_rows<Tiles, 2>(span, first);
  if (span.rows - first == 1) attend_rows<Tiles, 1>(span, first);
}

inline void attend(const AttentionSpan& span) {
  if (span.dtype == DType::f32) return attend_tiles<F32Tiles>(span);
  if (span.dtype == DType::f16) return attend_tiles<F16Tiles>(span);
  if (span.dtype == DType::q8_0) return attend_tiles<ByteTiles<DType::q8_0>>(span);
  attend_tiles<ByteTiles<DType::fp8>>(span);
}

}  // namespace treadle::cpu::TREADLE_SET
