// The one inner loop of error feedback: its factorization and its rounding both spend their time here.
#pragma once

#include <array>
#include <cstdint>

namespace treadle::quant {

inline constexpr int tile_size = 16;

using Strip = std::array<float, tile_size>;
using Tile = std::array<Strip, tile_size>;

/// sum[i][j] += a[k][i] * b[k][j], for each k below `count` in order. Every processor gives the same bits.
void add_products(Tile& sum, const Strip* a, const Strip* b, int64_t count);

}  // namespace treadle::quant
