// Formats with blocks of 256 on AMX tiles, for prompts. A code times its group's scale is split into two bytes, and two
// tile products give the same exact totals as the vector code, which then finishes them in the same way.
#pragma once

#include "treadle/backends/cpu/simd/super_blocks.h"

namespace treadle::cpu::amx {

/// Sets all eight tiles to 16 lines of 64 bytes while it lives.
struct TileRegisters {
  TREADLE_INLINE TileRegisters() {
    struct alignas(64) Configuration {
      uint8_t palette[16] = {1};
      uint16_t line_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
      uint8_t lines[16] = {16, 16, 16, 16, 16, 16, 16, 16};
    };
    static constexpr Configuration configuration;
    asm volatile("ldtilecfg %0" : : "m"(configuration));
  }
  TREADLE_INLINE ~TileRegisters() { asm volatile("tilerelease"); }

  // In assembly, because g++ 12's intrinsics do not tell the compiler that they touch memory.
  template <int tile>
  static TREADLE_INLINE void load(const void* from, int64_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(tile) : "memory");
  }

  /// Stores a tile and clears it.
  template <int tile>
  static TREADLE_INLINE void take(void* to, int64_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1); tilezero %%tmm%c2" : : "r"(to), "r"(stride), "i"(tile) : "memory");
  }

  /// Adds the product of signed `x` and `weights` to `sums`.
  template <int sums, int x, int weights, bool is_signed>
  static TREADLE_INLINE void multiply() {
    if constexpr (is_signed) {
      asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(x), "i"(weights));
    } else {
      asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(x), "i"(weights));
    }
  }
};

template <int bits, bool affine>
struct TiledSuperBlocks : SuperBlocks<bits, affine> {
  using SuperBlocks<bits, affine>::SuperBlocks;
  using Shorts = int16_t __attribute__((vector_size(64)));
  using UnsignedShorts = uint16_t __attribute__((vector_size(64)));
  using Tiles = TileRegisters;

  static constexpr int tile_tokens = 16;
  static constexpr int high_shift = affine ? 3 : 8;  // scale * code = (high << high_shift) + low

  using Weights = Ints[4][2][2][16];       // [64 columns][half][low, high][quad]
  using Totals = Ints[tile_tokens][2][2];  // [token][half][low, high]

  /// `scale` is in both halves of each lane.
  static TREADLE_INLINE void split(Ints codes, UnsignedShorts scale, Ints& low, Ints& high) {
    const auto pairs = __builtin_bit_cast(UnsignedShorts, codes);
    if constexpr (affine) {  // a code times three bits of the scale fits its byte
      low = __builtin_bit_cast(Ints, pairs * (scale & 7));
      high = __builtin_bit_cast(Ints, pairs * (scale >> 3));
    } else {
      const UnsignedShorts even = ((pairs & 0xFF) - 32) * scale;
      const UnsignedShorts odd = ((pairs >> 8) - 32) * scale;
      low = __builtin_bit_cast(Ints, (even & 0xFF) | odd << 8);
      high = __builtin_bit_cast(Ints, even >> 8 | (odd & 0xFF00));
    }
  }

  TREADLE_INLINE void split_all(Weights& weights) const {
    for (int group = 0; group < 8; ++group) {
      TREADLE_UNROLL
      for (int i = 0; i < 16; ++i) {
        const int quad = i / 2;
        const int half = i % 2;
        const Ints scale = this->scales[affine ? group : 2 * group + quad / 4][half];
        auto& tiles = weights[group / 2][half];
        split(this->packed.get(group, quad, half), __builtin_bit_cast(UnsignedShorts, scale | shift(scale, 16)),
              tiles[0][group % 2 * 8 + quad], tiles[1][group % 2 * 8 + quad]);
      }
    }
  }

  /// Adds 64 columns of 16 tokens to the totals in tiles 0 to 3.
  template <int x_tile>
  static TREADLE_INLINE void multiply_columns(const Ints (&weights)[2][2][16], const int8_t* codes) {
    Tiles::load<x_tile>(codes, sizeof(SuperBlockChunk));
    Tiles::load<6>(weights[0][0], 64);
    Tiles::multiply<0, x_tile, 6, false>();
    Tiles::load<7>(weights[0][1], 64);
    Tiles::multiply<1, x_tile, 7, !affine>();
    Tiles::load<6>(weights[1][0], 64);
    Tiles::multiply<2, x_tile, 6, false>();
    Tiles::load<7>(weights[1][1], 64);
    Tiles::multiply<3, x_tile, 7, !affine>();
  }

  /// Finishes a quarter of a tile's tokens.
  TREADLE_INLINE void finish_quarter(const Totals& totals, int quarter, const SuperBlockChunk* x,
                                     PanelSums* out) const {
    TREADLE_UNROLL
    for (int t = 4 * quarter; t < 4 * quarter + 4; ++t) {
      const Ints whole[2] = {totals[t][0][0] + shift(totals[t][0][1], high_shift),
                             totals[t][1][0] + shift(totals[t][1][1], high_shift)};
      this->finish(whole, x[t], out[t]);
    }
  }
};

/// The vector units finish one tile of tokens while the tile unit multiplies the next.
template <int bits, bool affine>
void multiply_expanded(const TiledSuperBlocks<bits, affine>& shared, const std::byte* chunk, const SuperBlockChunk* x,
                       int tiles, int passes, PanelSums* out) {
  using Family = TiledSuperBlocks<bits, affine>;
  const Family family = shared;  // a copy that the tile instructions cannot touch, so it stays in registers
  typename Family::Weights weights;
  typename Family::Totals totals;
  family.split_all(weights);

  for (int tile = 0; tile <= tiles; ++tile) {
    const SuperBlockChunk* own = x + 16 * tile;
    TREADLE_UNROLL
    for (int quarter = 0; quarter < 4; ++quarter) {
      if (tile < tiles) {
        for (int half = 0; half < 2; ++half)
          PrefetchTurn::of(chunk, Family::chunk_bytes, tile, passes)
              .template at<Family::chunk_bytes / 8>(2 * quarter + half);
        for (int t = 0; t < 16; ++t) __builtin_prefetch(own[16 + t].codes + 64 * quarter);
        if (quarter % 2 == 0) Family::template multiply_columns<4>(weights[quarter], own->codes + 64 * quarter);
        if (quarter % 2 == 1) Family::template multiply_columns<5>(weights[quarter], own->codes + 64 * quarter);
      }
      if (tile > 0) family.finish_quarter(totals, quarter, own - 16, out + 16 * (tile - 1));
    }
    if (tile == tiles) return;
    TileRegisters::take<0>(&totals[0][0][0], sizeof totals[0]);
    TileRegisters::take<1>(&totals[0][0][1], sizeof totals[0]);
    TileRegisters::take<2>(&totals[0][1][0], sizeof totals[0]);
    TileRegisters::take<3>(&totals[0][1][1], sizeof totals[0]);
  }
}

}  // namespace treadle::cpu::amx
