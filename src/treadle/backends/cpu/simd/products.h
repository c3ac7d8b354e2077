// One panel times any number of tokens, for every family of weights. A family's steps do the same arithmetic for a
// token whatever the tile's size and wherever its weights come from, so a result does not depend on the batch.
#pragma once

#include "treadle/backends/cpu/simd/checkpoint_routines.h"
#include "treadle/backends/cpu/simd/chunks.h"
#include "treadle/backends/cpu/simd/float_weights.h"
#include "treadle/backends/cpu/simd/small_blocks.h"
#include "treadle/backends/cpu/simd/super_blocks.h"
#include "treadle/backends/cpu/simd/word_routines.h"

#ifdef TREADLE_AMX
#include "treadle/backends/cpu/simd/amx.h"
#endif

namespace treadle::cpu::TREADLE_SET {

static_assert(panel_rows <= most_panel_rows);

// Out of line, so that each tile has all the registers to itself.
template <int tokens, class Family, class Weights>
__attribute__((noinline)) void run_tile(const Family& family, const Weights& weights, const typename Family::Chunk* x,
                                        PanelSums* out, PrefetchTurn prefetch) {
  typename Family::Total totals[tokens][2] = {};
  const int steps = family.steps();
  TREADLE_KEEP_LOOP
  for (int step = 0; step < steps; ++step) {
    prefetch.at<Family::step_bytes>(step);
    family.add_step(weights, step, x, totals);
  }
  family.finish_tile(weights, x, totals, out);
}

/// Up to four tokens, straight from the packed weights.
template <class Family>
TREADLE_INLINE void multiply_packed(const Family& family, const typename Family::Chunk* x, int tokens, PanelSums* out,
                                    PrefetchTurn prefetch) {
  if (tokens == 1) return run_tile<1>(family, family.packed, x, out, prefetch);
  if (tokens == 2) return run_tile<2>(family, family.packed, x, out, prefetch);
  if (tokens == 3) return run_tile<3>(family, family.packed, x, out, prefetch);
  run_tile<4>(family, family.packed, x, out, prefetch);
}

/// Whole tiles of tokens. They are the first of `passes` over the chunk.
template <class Family, class Weights>
TREADLE_INLINE void run_tiles(const Family& family, const Weights& weights, const std::byte* chunk,
                              const typename Family::Chunk* x, int tiles, int passes, PanelSums* out) {
  for (int tile = 0; tile < tiles; ++tile, x += Family::tile_tokens, out += Family::tile_tokens) {
    run_tile<Family::tile_tokens>(family, weights, x, out, PrefetchTurn::of(chunk, Family::chunk_bytes, tile, passes));
  }
}

/// The same, from weights that are expanded once for all the tiles if that pays.
template <class Family>
void multiply_expanded(const Family& family, const std::byte* chunk, const typename Family::Chunk* x, int tiles,
                       int passes, PanelSums* out) {
  if constexpr (requires { Family::most_packed_tiles; }) {
    if (tiles <= Family::most_packed_tiles) return run_tiles(family, family.packed, chunk, x, tiles, passes, out);
  }
  run_tiles(family, family.expand(), chunk, x, tiles, passes, out);
}

/// One token, and both panels in turns of a few cache lines.
template <class Family>
void multiply_side_by_side(const PanelProduct& product) {
  for (int64_t index = 0; index * chunk_values < product.width; ++index) {
    const auto columns = static_cast<int>(smaller<int64_t>(chunk_values, product.width - index * chunk_values));
    const std::byte* chunks[2] = {product.panel + index * Family::chunk_bytes,
                                  product.second_panel + index * Family::chunk_bytes};
    const Family first(chunks[0], columns, product.format);
    const Family second(chunks[1], columns, product.format);
    const auto* x = reinterpret_cast<const typename Family::Chunk*>(product.chunks + index * product.chunk_stride);
    typename Family::Total totals[2][1][2] = {};
    const int steps = first.steps();
    TREADLE_KEEP_LOOP
    for (int step = 0; step < steps; ++step) {
      PrefetchTurn::beside(chunks[0]).template at<Family::step_bytes>(step);
      first.add_step(first.packed, step, x, totals[0]);
      PrefetchTurn::beside(chunks[1]).template at<Family::step_bytes>(step);
      second.add_step(second.packed, step, x, totals[1]);
    }
    first.finish_tile(first.packed, x, totals[0], reinterpret_cast<PanelSums*>(product.sums));
    second.finish_tile(second.packed, x, totals[1], reinterpret_cast<PanelSums*>(product.second_sums));
  }
}

template <class Family>
void multiply_panel(const PanelProduct& product, const std::byte* panel, float* sums) {
  auto* out = reinterpret_cast<PanelSums*>(sums);
  const int tiles = product.tokens >= 12 ? product.tokens / Family::tile_tokens : 0;
  const int tiled = tiles * Family::tile_tokens;
  const int passes = tiles + (product.tokens - tiled + 3) / 4;
  for (int64_t index = 0; index * chunk_values < product.width; ++index) {
    const auto columns = static_cast<int>(smaller<int64_t>(chunk_values, product.width - index * chunk_values));
    const std::byte* chunk = panel + index * Family::chunk_bytes;
    const Family family(chunk, columns, product.format);
    const auto* x = reinterpret_cast<const typename Family::Chunk*>(product.chunks + index * product.chunk_stride);
    if (tiles > 0) multiply_expanded(family, chunk, x, tiles, passes, out);
    for (int pass = tiles, t = tiled; pass < passes; ++pass, t += 4) {
      multiply_packed(family, x + t, product.tokens - t, out + t,
                      PrefetchTurn::of(chunk, Family::chunk_bytes, pass, passes));
    }
  }
}

template <class Family>
void multiply_panels(const PanelProduct& product) {
  const bool both = product.second_panel != nullptr;
  for (int i = 0; !product.continues && i < 2 * product.tokens; ++i) {
    store(product.sums + i * lanes, Floats{});
    if (both) store(product.second_sums + i * lanes, Floats{});
  }
  if (both && product.tokens == 1) return multiply_side_by_side<Family>(product);
  multiply_panel<Family>(product, product.panel, product.sums);
  if (both) multiply_panel<Family>(product, product.second_panel, product.second_sums);
}

template <class Family>
constexpr Multiplier multiplier_of(const ChunkForm& form) {
  const char* arithmetic = &form == &float_form ? "f32" : "int8";
  return {&form, multiply_panels<Family>, Family::tile_tokens, arithmetic, arithmetic};
}

template <int bits, bool affine>
constexpr Multiplier super_block_multiplier_of() {
#ifdef TREADLE_AMX
  using Family = TiledSuperBlocks<bits, affine>;
  const auto multiply = [](const PanelProduct& product) {
    if (product.tokens < Family::tile_tokens) return multiply_panels<Family>(product);
    const TileRegisters configured;
    multiply_panels<Family>(product);
  };
  return {&super_block_form, multiply, Family::tile_tokens, "int8", "amx"};
#else
  return multiplier_of<SuperBlocks<bits, affine>>(super_block_form);
#endif
}

inline Multiplier small_block_multiplier(const quant::BlockFormat& format) {
  if (format.affine && format.zero != 0) return {};
  if (format.dtype == DType::iq4_nl) return multiplier_of<SmallBlocks<8, false, true>>(small_block_form);
  if ((format.levels != nullptr) != format.exponent_scale) return {};
  if (format.levels != nullptr) return multiplier_of<SmallBlocks<4, false, true>>(small_block_form);
  if (format.bits == 4 && format.affine) return multiplier_of<SmallBlocks<4, true>>(small_block_form);
  if (format.bits == 5 && format.affine) return multiplier_of<SmallBlocks<5, true>>(small_block_form);
  if (format.bits == 4) return multiplier_of<SmallBlocks<4, false>>(small_block_form);
  if (format.bits == 5) return multiplier_of<SmallBlocks<5, false>>(small_block_form);
  if (format.bits == 8 && format.zero == 128) return multiplier_of<SmallBlocks<8, false>>(small_block_form);
  return {};
}

inline Multiplier super_block_multiplier(const quant::BlockFormat& format) {
  if (has_word_panels(format)) return word_multiplier(format.dtype);
  const bool affine = format.affine && format.group_values == 32 && format.zero == 0;
  const bool symmetric = !format.affine && format.group_values == 16 && format.zero == 32;
  if (affine && format.bits == 4) return super_block_multiplier_of<4, true>();
  if (affine && format.bits == 5) return super_block_multiplier_of<5, true>();
  if (symmetric && format.bits == 6) return super_block_multiplier_of<6, false>();
  return {};
}

inline Multiplier multiplier(DType dtype, const quant::BlockFormat* format) {
  if (format != nullptr)
    return format->values == 32 ? small_block_multiplier(*format) : super_block_multiplier(*format);
  if (dtype == DType::f32) return multiplier_of<FloatWeights<DType::f32>>(float_form);
  if (dtype == DType::f16) return multiplier_of<FloatWeights<DType::f16>>(float_form);
  if (dtype == DType::bf16) return multiplier_of<FloatWeights<DType::bf16>>(float_form);
  return checkpoint_multiplier(dtype);
}

}  // namespace treadle::cpu::TREADLE_SET
