#include "treadle/backends/cpu/linalg/checkpoint_panels.h"

#include <algorithm>
#include <cstring>

#include "treadle/backends/cpu/routines.h"
#include "treadle/quant/checkpoint_blocks.h"

namespace treadle::cpu {
namespace {

using quant::checkpoint_block_values;
using quant::Fp8Block;
using quant::Int4Block;
using quant::Nf4Block;

constexpr uint32_t low_nibbles = 0x0F0F0F0F;
constexpr int64_t int4_header_bytes = offsetof(Int4Block, codes);

uint32_t word_at(const void* from) {
  uint32_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return word;
}

/// Where the parts of one row's int4 block lie in its panel.
struct Int4Place {
  Int4Place(const CheckpointPanel& panel, int64_t block, int64_t row) : rows(panel.rows), row(row) {
    constexpr int64_t per_chunk = chunk_values / checkpoint_block_values;
    const int64_t first = block / per_chunk * per_chunk;
    const int64_t blocks = std::min(per_chunk, panel.width / checkpoint_block_values - first);
    const int64_t chunk = rows * first * int64_t{sizeof(Int4Block)};
    header = chunk + rows * (block - first) * int4_header_bytes;
    codes = chunk + rows * (blocks * int4_header_bytes + (block - first) * 32) + 4 * (row % (rows / 2));
  }

  int64_t scale(int group) const { return header + 2 * (group * rows + row); }
  int64_t zeros() const { return header + 4 * rows + row; }
  /// It also holds the codes of the lane's other row.
  int64_t quad(int group, int index) const { return codes + 2 * rows * (8 * group + index); }

  int64_t rows;
  int64_t row;
  int64_t header;
  int64_t codes;
};

void pack_int4(const CheckpointPanel& shape, const std::byte* source, int source_rows, std::byte* panel) {
  const int64_t blocks = shape.width / checkpoint_block_values;
  const int lanes = shape.rows / 2;
  for (int64_t block = 0; block < blocks; ++block) {
    for (int lane = 0; lane < lanes; ++lane) {
      Int4Block pair[2];
      Int4Place place(shape, block, lane);
      for (Int4Block& own : pair) {
        const int64_t index = std::min<int64_t>(place.row, source_rows - 1) * blocks + block;
        std::memcpy(&own, source + index * sizeof own, sizeof own);
        for (int group = 0; group < 2; ++group) {
          const uint16_t scale = own.scales[group];
          std::memcpy(panel + place.scale(group), &scale, sizeof scale);
        }
        panel[place.zeros()] = std::byte{own.zeros};
        place.row += lanes;
      }
      for (int quad = 0; quad < 8; ++quad) {
        const uint32_t low = word_at(pair[0].codes + 4 * quad);
        const uint32_t high = word_at(pair[1].codes + 4 * quad);
        const uint32_t words[2] = {(low & low_nibbles) | (high & low_nibbles) << 4,
                                   (low >> 4 & low_nibbles) | (high & ~low_nibbles)};
        for (int group = 0; group < 2; ++group) std::memcpy(panel + place.quad(group, quad), &words[group], 4);
      }
    }
  }
}

Int4Block unpack_int4(const Int4Place& place, const std::byte* panel) {
  Int4Block block = {.zeros = static_cast<uint8_t>(panel[place.zeros()])};
  for (int group = 0; group < 2; ++group) block.scales[group] = word_at(panel + place.scale(group)) & 0xFFFF;
  const int shift = place.row < place.rows / 2 ? 0 : 4;
  for (int quad = 0; quad < 8; ++quad) {
    const auto nibbles = [&](int group) { return word_at(panel + place.quad(group, quad)) >> shift & low_nibbles; };
    const uint32_t word = nibbles(0) | nibbles(1) << 4;
    std::memcpy(block.codes + 4 * quad, &word, sizeof word);
  }
  return block;
}

/// Calls `move(offset in the block, offset among the panel's blocks of those columns, bytes)` for a row's pieces.
template <class Block, int64_t unit, class Move>
void for_each_piece(int64_t rows, int64_t row, Move move) {
  move(0, 4 * row, 4);
  for (int64_t at = 4; at < int64_t{sizeof(Block)}; at += unit) move(at, at * rows + unit * row, unit);
}

template <class Block, int64_t unit>
void pack_pieces(const CheckpointPanel& shape, const std::byte* source, int source_rows, std::byte* panel) {
  const int64_t blocks = shape.width / checkpoint_block_values;
  for (int64_t block = 0; block < blocks; ++block, panel += shape.rows * sizeof(Block)) {
    for (int row = 0; row < shape.rows; ++row) {
      const std::byte* own = source + (std::min(row, source_rows - 1) * blocks + block) * sizeof(Block);
      for_each_piece<Block, unit>(shape.rows, row, [&](int64_t plain, int64_t packed, size_t bytes) {
        std::memcpy(panel + packed, own + plain, bytes);
      });
    }
  }
}

}  // namespace

void CheckpointPanel::pack(const std::byte* source, int source_rows, std::byte* panel) const {
  if (dtype == DType::int4) return pack_int4(*this, source, source_rows, panel);
  if (dtype == DType::nf4) return pack_pieces<Nf4Block, 4>(*this, source, source_rows, panel);
  pack_pieces<Fp8Block, 2>(*this, source, source_rows, panel);
}

void CheckpointPanel::decode_row(const std::byte* panel, int row, float* values) const {
  for (int64_t block = 0; block < width / checkpoint_block_values; ++block) {
    std::byte bytes[sizeof(Fp8Block)];
    const auto move = [&](int64_t plain, int64_t packed, size_t count) {
      std::memcpy(bytes + plain, panel + block * rows * block_bytes(dtype) + packed, count);
    };
    if (dtype == DType::int4) {
      const Int4Block unpacked = unpack_int4({*this, block, row}, panel);
      std::memcpy(bytes, &unpacked, sizeof unpacked);
    } else if (dtype == DType::nf4) {
      for_each_piece<Nf4Block, 4>(rows, row, move);
    } else {
      for_each_piece<Fp8Block, 2>(rows, row, move);
    }
    quant::decode_checkpoint_blocks(dtype, bytes, {values + block * checkpoint_block_values, checkpoint_block_values});
  }
}

}  // namespace treadle::cpu
