// Compiled once for each instruction set; see cmake/instruction_sets.cmake.
#include "treadle/backends/cpu/simd/word_routines.h"

#include "treadle/backends/cpu/simd/chunks.h"
#include "treadle/backends/cpu/simd/codebook_readers.h"
#include "treadle/backends/cpu/simd/word_products.h"

namespace treadle::cpu::TREADLE_SET {
namespace {

struct WordFormat {
  DType dtype;
  CodeKind kind;
  void (*multiply)(const PanelProduct& product);
  void (*expand)(const std::byte* chunk, const quant::BlockFormat& format, ExpandedRuns& out);
};

template <DType... dtypes>
constexpr WordFormat formats_of[] = {
    {dtypes, Reader<dtypes>::kind, multiply_words<Reader<dtypes>>, expand_runs<Reader<dtypes>>}...};

const WordFormat* find_format(DType dtype) {
  using enum DType;
  for (const WordFormat& format :
       formats_of<q2_k, q3_k, iq4_xs, tq1_0, tq2_0, iq1_s, iq1_m, iq2_xxs, iq2_xs, iq2_s, iq3_xxs, iq3_s>) {
    if (format.dtype == dtype) return &format;
  }
  return nullptr;
}

/// A scale that `add_scaled` takes.
TREADLE_INLINE Floats scale_value(Ints scale) { return to_floats(add_scaled(Ints{}, repeat(1), scale)); }

/// Writes 16 columns of one half.
void write_run(CodeKind kind, const ExpandedRuns& expanded, int index, int half, float* out) {
  const Run& run = expanded.run(index, half);
  const bool affine = kind == CodeKind::affine;
  const int32_t zero = is_wide(kind) ? 128 : affine ? 0 : 32;
  const Floats scale = expanded.factor(half) * (is_wide(kind) ? to_floats(run.scale) : scale_value(run.scale));
  const Floats minimum = affine ? expanded.minimum_factor(half) * scale_value(expanded.minimum(index, half)) : Floats{};
  for (int quad = 0; quad < 4; ++quad) {
    const Ints codes = is_wide(kind) ? byte_weights(run.quads[quad]) : run.quads[quad];  // which undoes itself
    TREADLE_UNROLL
    for (int i = 0; i < 4; ++i) {
      store(out + (4 * quad + i) * panel_rows, to_floats(bits_at(codes, 8 * i, 8) - zero) * scale - minimum);
    }
  }
}

}  // namespace

Multiplier word_multiplier(DType dtype) {
  const WordFormat* format = find_format(dtype);
  if (format == nullptr) return {};
  return {&super_block_form, format->multiply, word_tile_tokens, "int8", "int8"};
}

void expand_word_panel(const PackedPanel& panel, int64_t first, int64_t count, float* out) {
  const WordFormat& format = *find_format(panel.dtype);
  ExpandedRuns expanded;
  for (int64_t column = first; column < first + count; column += 16, out += 16 * panel_rows) {
    const auto index = static_cast<int>(column % chunk_values / 16);
    if (column == first || index == 0) {
      format.expand(panel.data + column / chunk_values * panel.format->bytes * panel_rows, *panel.format, expanded);
    }
    for (int half = 0; half < 2; ++half) write_run(format.kind, expanded, index, half, out + half * lanes);
  }
}

}  // namespace treadle::cpu::TREADLE_SET
