// The panels of the formats with blocks of 256 and at most four bits, other than Q4_K. Their files already keep the
// codes of four neighbouring columns, or the indices of a few, in one 32-bit word. So a chunk is the rows' blocks with
// their words transposed:
//
//   if a block has two bytes beyond whole words, which are its scale factor:  f16 [rows]
//   then for each of its words:                                               u32 [rows]
#pragma once

#include <cstddef>

#include "treadle/quant/block_format.h"

namespace treadle::cpu {

bool has_word_panels(const quant::BlockFormat& format);

/// Puts one row's block into a chunk of `rows`, and takes it out.
void scatter_block(const quant::BlockFormat& format, const std::byte* block, int row, int rows, std::byte* chunk);
void gather_block(const quant::BlockFormat& format, const std::byte* chunk, int row, int rows, std::byte* block);

}  // namespace treadle::cpu
