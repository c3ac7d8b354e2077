// Products with word panels. A chunk's sums are exact integers, so a token's result is the same whether it reads the
// chunk in place or expanded. Only the expansion is compiled for each format; the tiles, for each kind of code.
#pragma once

#include "treadle/backends/cpu/simd/codebook_readers.h"
#include "treadle/backends/cpu/simd/codes.h"

namespace treadle::cpu::TREADLE_SET {

inline constexpr int word_tile_tokens = registers == 32 ? 6 : 4;

/// What a reader gives for one chunk.
struct ExpandedRuns {
  Run runs[16][2];
  Ints minimums[16][2];
  Floats factors[2];
  Floats minimum_factors[2];

  TREADLE_INLINE const Run& run(int index, int half) const { return runs[index][half]; }
  TREADLE_INLINE Ints minimum(int index, int half) const { return minimums[index][half]; }
  TREADLE_INLINE Floats factor(int half) const { return factors[half]; }
  TREADLE_INLINE Floats minimum_factor(int half) const { return minimum_factors[half]; }
};

template <class Format>
TREADLE_INLINE Format reader_of(const std::byte* chunk, const quant::BlockFormat& format) {
  Format reader;
  reader.chunk = chunk;
  reader.levels = format.levels != nullptr ? load_table(format.levels) : Ints{};
  if constexpr (is_wide(Format::kind)) reader.levels = byte_weights(reader.levels);
  return reader;
}

/// A chunk is not read in its order, so all of the next is asked for.
template <class Format>
TREADLE_INLINE void prefetch_words(const std::byte* chunk, int group) {
  const PrefetchTurn turn = {chunk, 0xFF, staggers_prefetch ? 0 : Format::chunk_bytes + 512};
  turn.at<Format::chunk_bytes / 8>(group);
}

/// Two runs of one half, from run `first`.
template <class Format>
TREADLE_INLINE void expand_two(const Format& reader, int first, int half, ExpandedRuns& out) {
  if constexpr (requires { Format::book; }) {
    const auto low = reader.octets(first, half);
    const auto high = reader.octets(first + 1, half);
    const TwoInts entries = entries_of(Format::book, low.indices, high.indices);
    out.runs[first][half] = reader.of_octets(entries.at[0], low);
    out.runs[first + 1][half] = reader.of_octets(entries.at[1], high);
  } else {
    TREADLE_UNROLL
    for (int i = 0; i < 2; ++i) {
      out.runs[first + i][half] = reader.run(first + i, half);
      if constexpr (Format::kind == CodeKind::affine) out.minimums[first + i][half] = reader.minimum(first + i, half);
    }
  }
}

template <class Format>
__attribute__((noinline)) void expand_runs(const std::byte* chunk, const quant::BlockFormat& format,
                                           ExpandedRuns& __restrict out) {
  const auto reader = reader_of<Format>(chunk, format);
  TREADLE_KEEP_LOOP
  for (int group = 0; group < 8; ++group) {
    prefetch_words<Format>(chunk, group);
    TREADLE_UNROLL
    for (int half = 0; half < 2; ++half) expand_two(reader, 2 * group, half, out);
  }
  for (int half = 0; half < 2; ++half) {
    out.factors[half] = reader.factor(half);
    if constexpr (Format::kind == CodeKind::affine) out.minimum_factors[half] = reader.minimum_factor(half);
  }
}

/// The start of the sum of one scale's products, which takes the codes' centre off it.
template <CodeKind kind>
TREADLE_INLINE Ints first_sum(const SuperBlockChunk& x, int index) {
  if constexpr (kind == CodeKind::centred) return repeat(x.centering[index]);
  if constexpr (kind == CodeKind::affine || byte_shift == 128) return new_sum();
  static_assert(byte_shift == 128 || !split_sums);
  const Ints own = repeat(x.centering[index]);
  return shift(kind == CodeKind::wide_paired ? own + x.centering[index + 1] : own, 2);
}

/// Adds 32 columns to each token's totals.
template <CodeKind kind, int tokens, class Weights>
TREADLE_INLINE void add_group(const Weights& weights, int group, const SuperBlockChunk* x, Ints (&totals)[tokens][2]) {
  constexpr bool paired = kind == CodeKind::wide_paired;
  Ints sums[tokens][2];
  TREADLE_UNROLL
  for (int part = 0; part < 2; ++part) {
    const int index = 2 * group + part;
    const Run& low = weights.run(index, 0);
    const Run& high = weights.run(index, 1);
    if (!paired || part == 0) {
      TREADLE_UNROLL
      for (int i = 0; i < 2 * tokens; ++i) sums[i / 2][i % 2] = first_sum<kind>(x[i / 2], index);
    }
    TREADLE_UNROLL
    for (int i = 0; i < 4 * tokens; ++i) {
      const int quad = i / tokens;
      const int t = i % tokens;
      const Ints values = repeat_word(x[t].codes + 16 * index + 4 * quad);
      sums[t][0] =
          is_wide(kind) ? dot_bytes(sums[t][0], low.quads[quad], values) : dot(sums[t][0], low.quads[quad], values);
      sums[t][1] =
          is_wide(kind) ? dot_bytes(sums[t][1], high.quads[quad], values) : dot(sums[t][1], high.quads[quad], values);
    }
    if (paired && part == 0) continue;
    TREADLE_UNROLL
    for (int i = 0; i < 2 * tokens; ++i) {
      Ints& total = totals[i / 2][i % 2];
      const Ints scale = i % 2 == 0 ? low.scale : high.scale;
      total = is_wide(kind) ? total + sums[i / 2][i % 2] * scale : add_scaled(total, sums[i / 2][i % 2], scale);
    }
  }
}

/// Leaves the integers: adds one token's totals for a chunk to its sums.
template <CodeKind kind, class Weights>
TREADLE_INLINE void finish_chunk(const Weights& weights, const Ints (&totals)[2], const SuperBlockChunk& x,
                                 PanelSums& out) {
  TREADLE_UNROLL
  for (int half = 0; half < 2; ++half) {
    Floats sum = to_floats(totals[half]) * weights.factor(half);
    if constexpr (kind == CodeKind::affine) {
      Ints offsets[2] = {new_sum(), new_sum()};  // of -32 times the minimums
      TREADLE_UNROLL
      for (int index = 0; index < 16; ++index) {
        offsets[index % 2] = add_scaled(offsets[index % 2], repeat(x.centering[index]), weights.minimum(index, half));
      }
      sum = multiply_add(to_floats(offsets[0] + offsets[1]), weights.minimum_factor(half) * (1.0f / 32), sum);
    }
    out[half] = multiply_add(sum, repeat(x.scale), out[half]);
  }
}

// Out of line, so that each tile has all the registers to itself.
template <CodeKind kind, int tokens>
__attribute__((noinline)) void run_word_tile(const ExpandedRuns& weights, const SuperBlockChunk* x, PanelSums* out) {
  Ints totals[tokens][2] = {};
  TREADLE_KEEP_LOOP
  for (int group = 0; group < 8; ++group) add_group<kind>(weights, group, x, totals);
  Ints kept[tokens][2];  // a copy that may lie in memory
  __builtin_memcpy(kept, totals, sizeof kept);
  TREADLE_KEEP_LOOP
  for (int t = 0; t < tokens; ++t) finish_chunk<kind>(weights, kept[t], x[t], out[t]);
}

template <CodeKind kind>
void multiply_runs(const ExpandedRuns& weights, const SuperBlockChunk* x, int tokens, PanelSums* out) {
  constexpr int tile = word_tile_tokens;
  int t = 0;
  for (; t + tile <= tokens; t += tile) run_word_tile<kind, tile>(weights, x + t, out + t);
  for (; t + 2 <= tokens; t += 2) run_word_tile<kind, 2>(weights, x + t, out + t);
  if (t < tokens) run_word_tile<kind, 1>(weights, x + t, out + t);
}

template <class Format>
TREADLE_INLINE void multiply_in_place(const std::byte* chunk, const quant::BlockFormat& format,
                                      const SuperBlockChunk& x, PanelSums& out) {
  const auto reader = reader_of<Format>(chunk, format);
  Ints totals[1][2] = {};
  TREADLE_UNROLL
  for (int group = 0; group < 8; ++group) {
    prefetch_words<Format>(chunk, group);
    add_group<Format::kind>(reader, group, &x, totals);
  }
  finish_chunk<Format::kind>(reader, totals[0], x, out);
}

/// Two panels take turns, a chunk each.
template <class Format>
void multiply_words(const PanelProduct& product) {
  const int panels = product.second_panel != nullptr ? 2 : 1;
  for (int i = 0; !product.continues && i < 2 * product.tokens; ++i) {
    store(product.sums + i * lanes, Floats{});
    if (panels == 2) store(product.second_sums + i * lanes, Floats{});
  }
  for (int64_t index = 0; index * chunk_values < product.width; ++index) {
    const auto* x = reinterpret_cast<const SuperBlockChunk*>(product.chunks + index * product.chunk_stride);
    TREADLE_KEEP_LOOP
    for (int panel = 0; panel < panels; ++panel) {
      const std::byte* chunk = (panel == 0 ? product.panel : product.second_panel) + index * Format::chunk_bytes;
      auto* out = reinterpret_cast<PanelSums*>(panel == 0 ? product.sums : product.second_sums);
      if (Format::is_light && product.tokens == 1) {
        if constexpr (Format::is_light) multiply_in_place<Format>(chunk, *product.format, *x, *out);
      } else {
        ExpandedRuns expanded;
        expand_runs<Format>(chunk, *product.format, expanded);
        multiply_runs<Format::kind>(expanded, x, product.tokens, out);
      }
    }
  }
}

}  // namespace treadle::cpu::TREADLE_SET
