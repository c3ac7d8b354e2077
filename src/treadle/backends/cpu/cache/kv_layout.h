// The CPU's layout of a KV pool: [page][head][tile], where a tile covers a page's 32 tokens and 32 of a head's values.
//
//   a tile of keys     [value][token]   so that a lane is a key, and a score sums along the head in order
//   a tile of values   [token][value]   so that a lane is an output, which sums along the keys in order
//
// A q8_0 tile holds int8 codes, and then an f16 scale for each token. An fp8 tile is alike, with e4m3 codes and the
// step (quant/fp8_encoding.h) of the block of which it holds one half.
#pragma once

#include <cstddef>
#include <cstdint>

#include "treadle/backends/cpu/routines.h"
#include "treadle/core/tensor.h"

namespace treadle::cpu {

inline constexpr int tile_side = 32;
inline constexpr size_t f32_tile_bytes = size_t{4} * tile_side * tile_side;
inline constexpr size_t f16_tile_bytes = size_t{2} * tile_side * tile_side;
inline constexpr size_t q8_0_tile_bytes = size_t{tile_side} * (tile_side + 2);

/// The size of a pool of [pages, heads, page_tokens, width]. Another shape or dtype is an error.
size_t pool_bytes(const TensorSpec& spec);

/// Whether both are in this layout, with one dtype. A latent cache has no values.
bool are_tiled(const Tensor& keys, const Tensor& values);

/// `pages` is a part of a sequence's page table, from the first page of a span.
PagedHead paged_head(const Tensor& pool, int64_t head, const int32_t* pages);

/// For a latent cache: the first `width` numbers of the keys in a span's pages from `begin` to `end`, as tiles of
/// values. They are in this thread's scratch memory until its next call.
PagedHead values_from_keys(const PagedHead& keys, DType dtype, int width, int begin, int end);

/// Stores one head of one token. A slot outside the pool is an error.
void store_head(const Routines& routines, const Tensor& pool, int64_t head, int32_t slot, const float* values);

}  // namespace treadle::cpu
