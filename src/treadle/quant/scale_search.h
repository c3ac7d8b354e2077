// Finds the scales and minimums that bring a block's codes closest to its values.
#pragma once

#include <span>

#include "treadle/quant/block_format.h"

namespace treadle::quant {

/// The most values that one search takes: a long block, or eight short ones.
inline constexpr int search_values = 256;

bool can_search(DType dtype);

/// Fills an entry of `blocks` for each block of `values`. `importance` is null, or has a finite number from 0 up for
/// each value. Every processor gives the same bits.
void search_blocks(const BlockFormat& format, std::span<const float> values, const float* importance,
                   UnpackedBlock* blocks);

/// Searches and packs any number of blocks.
void encode_searched(const BlockFormat& format, std::span<const float> values, const float* importance,
                     std::byte* bytes);

}  // namespace treadle::quant
