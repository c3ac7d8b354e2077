#include <algorithm>
#include <array>
#include <cstring>

#include "treadle/backends/cpu/cache/kv_layout.h"
#include "treadle/backends/cpu/cache/read_page.h"
#include "treadle/backends/cpu/kernel.h"
#include "treadle/base/format.h"
#include "treadle/quant/checkpoint_blocks.h"
#include "treadle/quant/codec.h"
#include "treadle/quant/fp8_encoding.h"

namespace treadle::cpu {
namespace {

using Tile = std::array<float, size_t{tile_side} * tile_side>;

int place_in_tile(Layout layout, int token, int value) {
  return layout == Layout::values ? token * tile_side + value : value * tile_side + token;
}

float level_of(DType dtype, std::byte code) {
  if (dtype == DType::q8_0) return static_cast<int8_t>(code);
  return quant::from_e4m3(static_cast<uint8_t>(code)) / quant::fp8_step_over_scale;
}

/// In the tile's own order.
Tile decode_tile(const std::byte* bytes, DType dtype, Layout layout) {
  Tile tile;
  if (!is_quantized(dtype)) {
    quant::decode(dtype, bytes, tile);
    return tile;
  }
  std::array<uint16_t, tile_side> scales;
  std::memcpy(scales.data(), bytes + tile.size(), sizeof(scales));
  for (int token = 0; token < tile_side; ++token) {
    const float scale = quant::from_f16(scales[token]);
    for (int value = 0; value < tile_side; ++value) {
      const int place = place_in_tile(layout, token, value);
      tile[place] = scale * level_of(dtype, bytes[place]);
    }
  }
  return tile;
}

}  // namespace

void read_page(const Tensor& pool, int32_t page, int64_t head, std::span<float> values) {
  const int64_t width = pool.size(3);
  if (page < 0 || page >= pool.size(0) || head < 0 || head >= pool.size(1)) {
    fail(ErrorKind::invalid_argument, "read_page: the pool {} has no page {} with a head {}.", to_string(pool), page,
         head);
  }
  if (std::ssize(values) != tile_side * width) {
    fail(ErrorKind::invalid_argument, "read_page: a page has {} values, not {}.", tile_side * width, values.size());
  }
  const DType dtype = pool.dtype();
  if (pool.layout() == Layout::plain) {
    const int64_t before = (page * pool.size(1) + head) * tile_side * width;
    return quant::decode(dtype, pool.host_data() + byte_size(dtype, before), values);
  }
  const PagedHead tiled = paged_head(pool, head, nullptr);
  const std::byte* bytes = tiled.tiles + page * tiled.page_stride;
  for (int64_t first = 0; first < width; first += tile_side, bytes += byte_size(dtype, Tile().size())) {
    const Tile tile = decode_tile(bytes, dtype, pool.layout());
    const int64_t count = std::min<int64_t>(tile_side, width - first);
    for (int token = 0; token < tile_side; ++token) {
      for (int value = 0; value < count; ++value)
        values[token * width + first + value] = tile[place_in_tile(pool.layout(), token, value)];
    }
  }
}

bool read_cache_kernel(const Node& node, Kernel& kernel) {
  const Tensor pool = node.inputs[0], pages = node.inputs[1], result = node.outputs[0];
  const bool is_known = pool.layout() == Layout::keys || pool.layout() == Layout::values || is_dense(pool);
  if (!is_known || !is_dense(pages)) return false;
  const int64_t heads = pool.size(1), count = pages.size(1), size = tile_side * pool.size(3);
  kernel.add_loop(pages.count() * heads, 4 * size, [=](Range range) {
    for (int64_t item = range.begin; item < range.end; ++item) {
      const int32_t page = data<int32_t>(pages)[item / (heads * count) * count + item % count];
      read_page(pool, page, item / count % heads, std::span(data<float>(result) + item * size, size));
    }
  });
  return true;
}

}  // namespace treadle::cpu
