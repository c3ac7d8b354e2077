#include "treadle/backends/cpu/cache/kv_layout.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "treadle/backends/cpu/scratch.h"
#include "treadle/base/format.h"
#include "treadle/ops/cache/write_cache.h"
#include "treadle/quant/codec.h"
#include "treadle/quant/fp8_encoding.h"

namespace treadle::cpu {
namespace {

static_assert(tile_side == page_tokens);

size_t tile_bytes(DType dtype) {
  if (dtype == DType::f32) return f32_tile_bytes;
  return dtype == DType::f16 ? f16_tile_bytes : q8_0_tile_bytes;
}

size_t head_bytes(DType dtype, int64_t width) { return (width + tile_side - 1) / tile_side * tile_bytes(dtype); }

template <class Code>
void store_codes(const Code* codes, int64_t count, Layout layout, int token, std::byte* tile) {
  auto* out = reinterpret_cast<Code*>(tile);
  if (layout == Layout::values) {
    std::copy_n(codes, count, out + token * tile_side);
  } else {
    for (int64_t i = 0; i < count; ++i) out[i * tile_side + token] = codes[i];
  }
}

/// Fills the two tiles that a block of 64 values takes.
void store_fp8_block(const float* values, Layout layout, int token, std::byte* tile) {
  std::array<uint8_t, size_t{2} * tile_side> codes;
  const uint16_t step = quant::encode_fp8_block(values, codes.data());
  for (size_t first = 0; first < codes.size(); first += tile_side, tile += q8_0_tile_bytes) {
    store_codes(&codes[first], tile_side, layout, token, tile);
    std::memcpy(tile + tile_side * tile_side + 2 * token, &step, sizeof step);
  }
}

/// The lanes of one half of `a` and of `b`, in turns.
template <size_t half, class Vector, size_t... lane>
Vector interleaved(Vector a, Vector b, std::index_sequence<lane...> /*lanes*/) {
  constexpr size_t count = sizeof...(lane);
  return __builtin_shufflevector(a, b, (half * count / 2 + lane / 2 + lane % 2 * count)...);
}

/// In squares of one 16-byte vector a side, which log2(side) perfect shuffles transpose.
template <class Code>
void transpose_tile(const std::byte* from, std::byte* to) {
  typedef Code Vector
      __attribute__((vector_size(16)));  // NOLINT(modernize-use-using): an alias would lose the attribute
  constexpr size_t side = 16 / sizeof(Code);
  constexpr std::make_index_sequence<side> lanes;
  for (size_t top = 0; top < tile_side; top += side) {
    for (size_t left = 0; left < tile_side; left += side) {
      Vector lines[side];
#pragma GCC unroll 16
      for (size_t i = 0; i < side; ++i)
        std::memcpy(&lines[i], from + ((top + i) * tile_side + left) * sizeof(Code), 16);
#pragma GCC unroll 4
      for (size_t round = 1; round < side; round *= 2) {
        Vector next[side];
#pragma GCC unroll 8
        for (size_t i = 0; i < side / 2; ++i) {
          next[2 * i] = interleaved<0>(lines[i], lines[i + side / 2], lanes);
          next[2 * i + 1] = interleaved<1>(lines[i], lines[i + side / 2], lanes);
        }
#pragma GCC unroll 16
        for (size_t i = 0; i < side; ++i) lines[i] = next[i];
      }
#pragma GCC unroll 16
      for (size_t i = 0; i < side; ++i) std::memcpy(to + ((left + i) * tile_side + top) * sizeof(Code), &lines[i], 16);
    }
  }
}

}  // namespace

size_t pool_bytes(const TensorSpec& spec) {
  if (spec.dtype != DType::f32 && spec.dtype != DType::f16 && spec.dtype != DType::q8_0 && spec.dtype != DType::fp8) {
    fail(ErrorKind::unsupported, "The CPU keeps its cache as f32, f16, q8_0 or fp8, not as {}.", name(spec.dtype));
  }
  if (spec.shape.size() != 4 || spec.shape[2] != page_tokens) {
    fail(ErrorKind::invalid_argument, "A cache pool is [pages, heads, {}, width], not {}.", page_tokens,
         to_string(spec.shape));
  }
  if (spec.shape[3] % block_values(spec.dtype) != 0) {
    fail(ErrorKind::unsupported, "A {} cache needs heads whose width is a multiple of {}, not {}. Use --kv-type f16.",
         name(spec.dtype), block_values(spec.dtype), spec.shape[3]);
  }
  return element_count({spec.shape[0], spec.shape[1], static_cast<int64_t>(head_bytes(spec.dtype, spec.shape[3]))});
}

bool are_tiled(const Tensor& keys, const Tensor& values) {
  if (keys.layout() != Layout::keys) return false;
  return !values.defined() || (values.layout() == Layout::values && keys.dtype() == values.dtype());
}

PagedHead paged_head(const Tensor& pool, int64_t head, const int32_t* pages) {
  const Shape& shape = pool.shape();
  const size_t bytes = head_bytes(pool.dtype(), shape[3]);
  return {.tiles = pool.host_data() + head * bytes,
          .page_stride = shape[1] * bytes,
          .width = static_cast<int>(shape[3]),
          .pages = pages};
}

PagedHead values_from_keys(const PagedHead& keys, DType dtype, int width, int begin, int end) {
  static constexpr std::array<int32_t, span_tokens / tile_side> in_order = {0, 1, 2, 3, 4, 5, 6, 7};
  const size_t bytes = head_bytes(dtype, width);
  auto* tiles =
      reinterpret_cast<std::byte*>(scratch<struct LatentValues>(static_cast<int64_t>(in_order.size() * bytes / 4)));
  for (int page = begin; page < end; ++page) {
    for (size_t at = 0; at < bytes; at += tile_bytes(dtype)) {
      const std::byte* from = keys.tiles + keys.pages[page] * keys.page_stride + at;
      std::byte* to = tiles + page * bytes + at;
      if (dtype == DType::f32) {
        transpose_tile<uint32_t>(from, to);
      } else if (dtype == DType::f16) {
        transpose_tile<uint16_t>(from, to);
      } else {
        constexpr size_t codes = size_t{tile_side} * tile_side;
        transpose_tile<uint8_t>(from, to);
        std::memcpy(to + codes, from + codes, q8_0_tile_bytes - codes);
      }
    }
  }
  return {.tiles = tiles, .page_stride = bytes, .width = width, .pages = in_order.data()};
}

void store_head(const Routines& routines, const Tensor& pool, int64_t head, int32_t slot, const float* values) {
  const Shape& shape = pool.shape();
  if (slot < 0 || slot >= shape[0] * page_tokens) {
    fail(ErrorKind::invalid_argument, "write_cache: slot {} is outside a pool of {}.", slot, shape[0] * page_tokens);
  }
  const int token = slot % tile_side;
  std::byte* tile = pool.host_data() + (slot / tile_side * shape[1] + head) * head_bytes(pool.dtype(), shape[3]);
  for (int64_t first = 0; first < shape[3]; first += tile_side, tile += tile_bytes(pool.dtype())) {
    const int64_t count = std::min<int64_t>(tile_side, shape[3] - first);
    if (pool.dtype() == DType::f32) {
      store_codes(values + first, count, pool.layout(), token, tile);
    } else if (pool.dtype() == DType::f16) {
      std::array<uint16_t, tile_side> halves;
      routines.to_f16(values + first, count, halves.data());
      store_codes(halves.data(), count, pool.layout(), token, tile);
    } else if (pool.dtype() == DType::fp8) {
      if (first % block_values(DType::fp8) == 0) store_fp8_block(values + first, pool.layout(), token, tile);
    } else {
      std::array<std::byte, 2 + tile_side> block;  // the scale, then the codes
      quant::block_format(DType::q8_0).quantize(values + first, block.data());
      store_codes(block.data() + 2, tile_side, pool.layout(), token, tile);
      std::memcpy(tile + tile_side * tile_side + 2 * token, block.data(), 2);
    }
  }
}

}  // namespace treadle::cpu
