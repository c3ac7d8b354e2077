// A panel of any format (linalg/panels.h) as floats, for the products that round nothing.
#pragma once

#include "treadle/backends/cpu/simd/checkpoint_routines.h"
#include "treadle/backends/cpu/simd/float_weights.h"
#include "treadle/backends/cpu/simd/word_routines.h"
#include "treadle/backends/cpu/training_routines.h"

namespace treadle::cpu::TREADLE_SET {

/// One byte of each lane, without a sign.
TREADLE_INLINE Ints byte_of(Ints words, int index) { return shift(words, -8 * index) & 255; }

/// value = (code - zero) * scale - minimum
struct GroupFactors {
  Floats scale;
  Floats minimum;
};

/// Of one half's 16 columns from `column` in a chunk.
TREADLE_INLINE GroupFactors factors_at(const quant::BlockFormat& format, const std::byte* chunk, int column, int half) {
  const int header_bytes = panel_rows * (format.bytes - format.values * format.bits / 8);
  const std::byte* header = chunk + column / format.values * header_bytes;
  if (format.exponent_scale) return {as_floats(shift(load_i8(header + lanes * half) & 255, 23)) * 0.5f, Floats{}};
  const Floats scale = load_f16(header + 2 * lanes * half);
  const Floats minimum = format.affine ? load_f16(header + vector_bytes + 2 * lanes * half) : Floats{};
  if (format.values != chunk_values) return {scale, minimum};
  const auto word = [&](int index) {
    return load<Ints>(header + ((format.affine ? 2 + 3 * half : 1 + 4 * half) + index) * vector_bytes);
  };
  const int group = column / format.group_values;
  const Ints own = byte_of(word(group / 4), group % 4);
  if (!format.affine) return {scale * to_floats((own ^ 128) - 128), minimum};
  const Ints spread = (shift(word(0), -6) & 3 * each_byte) | (shift(word(1), -4) & 12 * each_byte) |
                      (shift(word(2), -2) & 48 * each_byte);
  const Ints least = byte_of(group < 4 ? word(2) : spread, group % 2 * 2 + group % 4 / 2);
  return {scale * to_floats(own & 63), minimum * to_floats(least & 63)};
}

/// 32 columns from `column` of a chunk that has `columns`.
template <int bits>
void expand_group(const quant::BlockFormat& format, const std::byte* chunk, int columns, int column, float* out) {
  const int header_bytes = panel_rows * (format.bytes - format.values * bits / 8);
  const PackedCodes<bits> packed{chunk + columns / format.values * header_bytes};
  const int32_t zero = format.zero;
  const bool has_levels = format.levels != nullptr;
  const Ints levels = has_levels ? load_table(format.levels) : Ints{};
  for (int part = 0; part < 4; ++part) {
    const int half = part % 2;
    const GroupFactors factors = factors_at(format, chunk, column + part / 2 * 16, half);
    for (int quad = part / 2 * 4; quad < part / 2 * 4 + 4; ++quad) {
      Ints codes = packed.get(column / 32, quad, half);
      if constexpr (bits == 8) codes = byte_weights(codes);  // which undoes itself
      if (has_levels) codes = look_up(levels, codes);
      TREADLE_UNROLL
      for (int i = 0; i < 4; ++i) {
        store(out + (4 * quad + i) * panel_rows + half * lanes,
              to_floats(byte_of(codes, i) - zero) * factors.scale - factors.minimum);
      }
    }
  }
}

template <DType dtype>
void expand_floats(const std::byte* panel, int64_t first, int64_t count, float* out) {
  using Family = FloatWeights<dtype>;
  const typename Family::Packed packed{panel + first * Family::column_bytes};
  for (int column = 0; column < count; ++column, out += panel_rows) {
    store(out, packed.get(column, 0));
    store(out + lanes, packed.get(column, 1));
  }
}

inline void expand_panel(const PackedPanel& panel, int64_t first, int64_t count, float* out) {
  if (panel.dtype == DType::f32) return expand_floats<DType::f32>(panel.data, first, count, out);
  if (panel.dtype == DType::f16) return expand_floats<DType::f16>(panel.data, first, count, out);
  if (panel.dtype == DType::bf16) return expand_floats<DType::bf16>(panel.data, first, count, out);
  if (panel.format == nullptr) return expand_checkpoint_panel(panel, first, count, out);
  const quant::BlockFormat& format = *panel.format;
  if (has_word_panels(format)) return expand_word_panel(panel, first, count, out);
  auto* expand = expand_group<8>;
  if (format.bits == 4) expand = expand_group<4>;
  if (format.bits == 5) expand = expand_group<5>;
  if (format.bits == 6) expand = expand_group<6>;
  const int64_t chunk_bytes = int64_t{chunk_values} / format.values * format.bytes * panel_rows;
  for (int64_t column = first; column < first + count; column += 32, out += 32 * panel_rows) {
    const int64_t chunk = column / chunk_values;
    expand(format, panel.data + chunk * chunk_bytes,
           static_cast<int>(smaller<int64_t>(chunk_values, panel.width - chunk * chunk_values)),
           static_cast<int>(column % chunk_values), out);
  }
}

}  // namespace treadle::cpu::TREADLE_SET
