#include "treadle/backends/cpu/linalg/word_panels.h"

#include <cstring>
#include <type_traits>

namespace treadle::cpu {
namespace {

/// Calls `move(offset in the block, offset in the chunk, size)` for each part of a block.
template <class Move>
void for_each_part(const quant::BlockFormat& format, ptrdiff_t row, ptrdiff_t rows, Move move) {
  const ptrdiff_t lone = format.bytes % 4;
  const ptrdiff_t words = format.bytes / 4;
  const bool scale_leads = format.levels != nullptr;
  if (lone != 0) move(scale_leads ? 0 : 4 * words, 2 * row, std::integral_constant<size_t, 2>());
  for (ptrdiff_t word = 0; word < words; ++word) {
    move((scale_leads ? lone : 0) + 4 * word, lone * rows + 4 * (word * rows + row),
         std::integral_constant<size_t, 4>());
  }
}

}  // namespace

bool has_word_panels(const quant::BlockFormat& format) {
  return format.values == 256 && (format.bits < 4 || format.levels != nullptr);
}

void scatter_block(const quant::BlockFormat& format, const std::byte* block, int row, int rows, std::byte* chunk) {
  for_each_part(format, row, rows,
                [=](ptrdiff_t from, ptrdiff_t to, auto size) { std::memcpy(chunk + to, block + from, size); });
}

void gather_block(const quant::BlockFormat& format, const std::byte* chunk, int row, int rows, std::byte* block) {
  for_each_part(format, row, rows,
                [=](ptrdiff_t to, ptrdiff_t from, auto size) { std::memcpy(block + to, chunk + from, size); });
}

}  // namespace treadle::cpu
