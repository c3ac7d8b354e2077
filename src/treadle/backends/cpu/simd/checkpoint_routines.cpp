// Compiled once for each instruction set; see cmake/instruction_sets.cmake. The layouts are those of
// linalg/checkpoint_panels.h.
#include "treadle/backends/cpu/simd/checkpoint_routines.h"

#include "treadle/backends/cpu/simd/products.h"
#include "treadle/quant/checkpoint_blocks.h"

namespace treadle::cpu::TREADLE_SET {
namespace {

/// Affine blocks of 32 in all but their header.
struct Int4Weights : SmallBlocks<4, true> {
  static constexpr int header_bytes = 5 * panel_rows;  // of two groups
  static constexpr int chunk_bytes = 4 * sizeof(quant::Int4Block) * panel_rows;
  static constexpr int step_bytes = chunk_bytes / 8;

  TREADLE_INLINE Int4Weights(const std::byte* chunk, int columns, const quant::BlockFormat* /*format*/)
      : SmallBlocks(columns / 32, chunk + columns / 64 * header_bytes) {
    for (int pair = 0; pair < blocks / 2; ++pair, chunk += header_bytes) {
      TREADLE_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int group = i / 2;
        const int half = i % 2;
        const Floats scale = load_f16(chunk + 2 * lanes * i);
        const Ints zero = shift(load_i8(chunk + 4 * panel_rows + lanes * half), -4 * group) & 15;
        scales[2 * pair + group][half] = scale;
        offsets[2 * pair + group][half] = scale * to_floats(-zero);
      }
    }
  }

  /// Column `index` of the chunk's columns from 8 * `octet`.
  TREADLE_INLINE Floats value(int octet, int index, int half) const {
    const int group = octet / 4;
    const Ints codes = shift(packed.get(group, octet % 4 * 2 + index / 4, half), -8 * (index % 4)) & 15;
    return multiply_add(to_floats(codes), scales[group][half], offsets[group][half]);
  }
};

// A copy, since these objects may define nothing outside their namespace.
struct Nf4Levels {
  float of[16];
};
constexpr Nf4Levels nf4_levels = __builtin_bit_cast(Nf4Levels, quant::nf4_levels);

/// The level of each lane's low four bits.
TREADLE_INLINE Floats nf4_level(Ints codes) {
#if defined(TREADLE_AVX512) || defined(TREADLE_AMX)
  return _mm512_maskz_permutexvar_ps(all_lanes, raw(codes), load<Floats>(nf4_levels.of));
#elif defined(TREADLE_AVX2)
  return _mm256_blendv_ps(_mm256_permutevar8x32_ps(load<Floats>(nf4_levels.of), raw(codes)),
                          _mm256_permutevar8x32_ps(load<Floats>(nf4_levels.of + 8), raw(codes)),
                          as_floats(shift(codes, 28)));
#else
  Floats levels{};
  TREADLE_UNROLL
  for (int i = 0; i < lanes; ++i) levels[i] = nf4_levels.of[codes[i] & 15];
  return levels;
#endif
}

/// A 256th of the e4m3 value in one byte of each lane's pair, by way of f16 as in quant::from_e4m3.
TREADLE_INLINE Floats e4m3_level(const std::byte* pairs, int byte) {
  using Unsigned = uint16_t __attribute__((vector_size(2 * lanes)));
  using Signed = int16_t __attribute__((vector_size(2 * lanes)));
  const auto high = __builtin_bit_cast(Signed, load<Unsigned>(pairs) << (8 - 8 * byte));
  const Unsigned bits = __builtin_bit_cast(Unsigned, high >> 1) & 0xBF80;
  return load_f16(&bits);
}

struct ExpandedLevels {
  Floats weights[chunk_values / 8][8][2];

  template <class Packed>
  TREADLE_INLINE ExpandedLevels(const Packed& packed, int columns) {
    for (int octet = 0; octet < columns / 8; ++octet) {
      TREADLE_UNROLL
      for (int i = 0; i < 16; ++i) weights[octet][i / 2][i % 2] = packed.get(octet, i / 2, i % 2);
    }
  }

  TREADLE_INLINE Floats get(int octet, int index, int half) const { return weights[octet][index][half]; }
};

/// No scale turns the levels of nf4 or fp8 into bytes, so they are multiplied in f32 and the input is not rounded.
template <DType dtype>
struct LevelWeights {
  using Chunk = FloatChunk;
  using Expanded = ExpandedLevels;
  using Total = Floats;

  static constexpr int tile_tokens = FloatWeights<DType::f32>::tile_tokens;
  static constexpr int octet_bytes = (dtype == DType::nf4 ? 4 : 8) * panel_rows;
  static constexpr int block_bytes = 4 * panel_rows + 8 * octet_bytes;
  static constexpr int chunk_bytes = 4 * block_bytes;
  static constexpr int step_bytes = chunk_bytes / 8;

  struct Packed {
    const std::byte* chunk;

    TREADLE_INLINE Floats get(int octet, int index, int half) const {
      const std::byte* block = chunk + (octet >> 3) * block_bytes;
      const std::byte* codes = block + 4 * panel_rows + (octet & 7) * octet_bytes;
      const auto scale = load<Floats>(block + half * vector_bytes);
      if constexpr (dtype == DType::nf4) {
        return nf4_level(shift(load<Ints>(codes + half * vector_bytes), -4 * index)) * scale;
      } else {
        return e4m3_level(codes + 2 * lanes * (index / 2 * 2 + half), index % 2) * (scale * 256);
      }
    }
  };

  Packed packed;
  int columns;

  TREADLE_INLINE LevelWeights(const std::byte* chunk, int count, const quant::BlockFormat* /*format*/)
      : packed{chunk}, columns(count) {}

  TREADLE_INLINE Expanded expand() const { return {packed, columns}; }
  TREADLE_INLINE Floats value(int octet, int index, int half) const { return packed.get(octet, index, half); }
  TREADLE_INLINE int steps() const { return columns / 32; }

  template <int tokens, class Weights>
  TREADLE_INLINE void add_step(const Weights& weights, int step, const Chunk* x, Total (&sums)[tokens][2]) const {
    TREADLE_KEEP_LOOP
    for (int octet = 4 * step; octet < 4 * step + 4; ++octet) {
      TREADLE_UNROLL
      for (int i = 0; i < 8; ++i) {
        const Floats both[2] = {weights.get(octet, i, 0), weights.get(octet, i, 1)};
        TREADLE_UNROLL
        for (int t = 0; t < tokens; ++t) {
          const Floats input = repeat(x[t].values[8 * octet + i]);
          sums[t][0] = multiply_add(both[0], input, sums[t][0]);
          sums[t][1] = multiply_add(both[1], input, sums[t][1]);
        }
      }
    }
  }

  template <int tokens, class Weights>
  TREADLE_INLINE void finish_tile(const Weights& /*weights*/, const Chunk* /*x*/, Total (&sums)[tokens][2],
                                  PanelSums* out) const {
    TREADLE_UNROLL
    for (int i = 0; i < 2 * tokens; ++i) out[i / 2][i % 2] += sums[i / 2][i % 2];
  }
};

template <class Family>
void expand_columns(const PackedPanel& panel, int64_t first, int64_t count, float* out) {
  for (int64_t column = first; column < first + count;) {
    const int64_t start = column / chunk_values * chunk_values;
    const Family family(panel.data + start / chunk_values * Family::chunk_bytes,
                        static_cast<int>(smaller<int64_t>(chunk_values, panel.width - start)), nullptr);
    for (; column < smaller(first + count, start + chunk_values); column += 8) {
      TREADLE_UNROLL
      for (int i = 0; i < 16; ++i, out += lanes) {
        store(out, family.value(static_cast<int>(column - start) / 8, i / 2, i % 2));
      }
    }
  }
}

}  // namespace

Multiplier checkpoint_multiplier(DType dtype) {
  if (dtype == DType::int4) return multiplier_of<Int4Weights>(small_block_form);
  if (dtype == DType::nf4) return multiplier_of<LevelWeights<DType::nf4>>(float_form);
  if (dtype == DType::fp8) return multiplier_of<LevelWeights<DType::fp8>>(float_form);
  return {};
}

void expand_checkpoint_panel(const PackedPanel& panel, int64_t first, int64_t count, float* out) {
  if (panel.dtype == DType::int4) return expand_columns<Int4Weights>(panel, first, count, out);
  if (panel.dtype == DType::nf4) return expand_columns<LevelWeights<DType::nf4>>(panel, first, count, out);
  expand_columns<LevelWeights<DType::fp8>>(panel, first, count, out);
}

}  // namespace treadle::cpu::TREADLE_SET
