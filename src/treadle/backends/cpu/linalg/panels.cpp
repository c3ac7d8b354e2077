#include "treadle/backends/cpu/linalg/panels.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "treadle/backends/cpu/linalg/checkpoint_panels.h"
#include "treadle/backends/cpu/linalg/word_panels.h"
#include "treadle/backends/cpu/routines.h"
#include "treadle/base/format.h"
#include "treadle/quant/checkpoint_blocks.h"
#include "treadle/quant/codec.h"

namespace treadle::cpu {
namespace {

using quant::BlockFormat;
using quant::UnpackedBlock;

constexpr uint32_t each_byte = 0x01010101;

template <class T>
T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

/// One lane of a run of vectors.
template <class Byte>
struct Lane {
  Byte* first;
  int vector_bytes;

  uint32_t get(int vector) const { return load<uint32_t>(first + vector * vector_bytes); }
  void set(int vector, uint32_t word) const { std::memcpy(first + vector * vector_bytes, &word, sizeof word); }
};

/// Where the parts of one block lie in its panel.
template <class Byte>
struct BlockPlace {
  BlockPlace(const BlockFormat& format, int64_t width, int lanes, Byte* panel, int64_t block)
      : lanes(lanes), factor_bytes(format.exponent_scale ? 1 : 2) {
    const int64_t per_chunk = chunk_values / format.values;
    const int64_t first = block / per_chunk * per_chunk;
    const int64_t blocks = std::min(per_chunk, width / format.values - first);
    const int64_t code_bytes = format.values * format.bits / 8;
    const int64_t header_bytes = format.bytes - code_bytes;
    header = panel + 2 * lanes * (first * format.bytes + (block - first) * header_bytes);
    codes = panel + 2 * lanes * (first * format.bytes + blocks * header_bytes + (block - first) * code_bytes);
    scales = header + 4 * lanes * (format.affine ? 2 : 1);
  }

  /// `which` is 0 for the scale factor and 1 for the minimum factor.
  Byte* factor(int which, int row) const { return header + factor_bytes * (2 * lanes * which + row); }
  Lane<Byte> lane_of(Byte* vectors, int lane) const { return {vectors + 4 * lane, 4 * lanes}; }

  int lanes;
  int factor_bytes;
  Byte* header;
  Byte* scales;
  Byte* codes;
};

uint32_t swap_middle_bytes(uint32_t word) {
  return (word & 0xFF0000FF) | (word >> 8 & 0xFF00) | (word << 8 & 0xFF0000);
}

void pack_scales(const BlockFormat& format, const UnpackedBlock& block, int half, Lane<std::byte> out) {
  if (!format.affine) {
    for (int i = 0; i < 4; ++i) out.set(4 * half + i, load<uint32_t>(block.scales + 4 * i));
    return;
  }
  const std::array low{load<uint32_t>(block.scales), load<uint32_t>(block.scales + 4),
                       swap_middle_bytes(load<uint32_t>(block.minimums))};
  const uint32_t spread = swap_middle_bytes(load<uint32_t>(block.minimums + 4));
  for (int i = 0; i < 3; ++i) out.set(3 * half + i, low[i] | (spread >> 2 * i & 3 * each_byte) << 6);
}

void unpack_scales(const BlockFormat& format, Lane<const std::byte> in, int half, UnpackedBlock& block) {
  std::array<uint32_t, 4> words{};
  if (!format.affine) {
    for (int i = 0; i < 4; ++i) words[i] = in.get(4 * half + i);
    std::memcpy(block.scales, words.data(), 16);
    return;
  }
  for (int i = 0; i < 3; ++i) {
    words[i] = in.get(3 * half + i) & 63 * each_byte;
    words[3] |= (in.get(3 * half + i) >> 6 & 3 * each_byte) << 2 * i;
  }
  words[2] = swap_middle_bytes(words[2]);
  words[3] = swap_middle_bytes(words[3]);
  std::memcpy(block.scales, words.data(), 8);
  std::memcpy(block.minimums, words.data() + 2, 8);
}

/// The codes of one lane's two rows.
template <int bits>
void pack_codes(const std::array<UnpackedBlock, 2>& rows, int values, Lane<std::byte> out) {
  for (int column = 0; column < values; column += 32, out.first += 2 * bits * out.vector_bytes) {
    const auto quad = [&](int half, int index) { return load<uint32_t>(rows[half].codes + column + 4 * index); };
    if constexpr (bits == 8) {
      for (int i = 0; i < 16; ++i) out.set(i, quad(i % 2, i / 2));
    } else {
      constexpr uint32_t nibbles = bits == 4 ? ~0U : 15 * each_byte;
      for (int q = 0; q < 8; ++q) out.set(q, (quad(0, q) & nibbles) | (quad(1, q) & nibbles) << 4);
    }
    if constexpr (bits == 5 || bits == 6) {
      constexpr int extra = bits - 4;
      constexpr int quads = 8 / extra;  // in one vector of high bits
      for (int i = 0; i < 2 * extra; ++i) {
        uint32_t word = 0;
        for (int q = 0; q < quads; ++q)
          word |= (quad(i / extra, i % extra * quads + q) >> 4 & 3 * each_byte) << extra * q;
        out.set(8 + i, word);
      }
    }
  }
}

uint32_t unpack_quad(int bits, Lane<const std::byte> in, int half, int quad) {
  const int first = quad / 8 * 2 * bits;
  const int q = quad % 8;
  if (bits == 8) return in.get(first + 2 * q + half);
  const uint32_t low = in.get(first + q) >> 4 * half & 15 * each_byte;
  if (bits == 4) return low;
  const int extra = bits - 4;
  const uint32_t high = in.get(first + 8 + half * extra + q * extra / 8) >> q * extra % 8;
  return low | (high & ((1U << extra) - 1) * each_byte) << 4;
}

void pack_lane(const BlockFormat& format, const std::array<UnpackedBlock, 2>& rows, const BlockPlace<std::byte>& place,
               int lane) {
  for (int half = 0; half < 2; ++half) {
    const int row = half * place.lanes + lane;
    std::memcpy(place.factor(0, row), &rows[half].scale_factor, place.factor_bytes);
    if (format.affine) std::memcpy(place.factor(1, row), &rows[half].minimum_factor, 2);
    if (format.values == chunk_values) pack_scales(format, rows[half], half, place.lane_of(place.scales, lane));
  }
  const Lane<std::byte> codes = place.lane_of(place.codes, lane);
  switch (format.bits) {
    case 4: return pack_codes<4>(rows, format.values, codes);
    case 5: return pack_codes<5>(rows, format.values, codes);
    case 6: return pack_codes<6>(rows, format.values, codes);
    case 8: return pack_codes<8>(rows, format.values, codes);
    default:
      fail(ErrorKind::unsupported, "The CPU has no panels for the {}-bit codes of {}.", format.bits,
           name(format.dtype));
  }
}

UnpackedBlock unpack_row(const BlockFormat& format, const BlockPlace<const std::byte>& place, int row) {
  const int half = row / place.lanes;
  const int lane = row % place.lanes;
  UnpackedBlock block{.scales = {1}, .minimums = {1}};
  std::memcpy(&block.scale_factor, place.factor(0, row), place.factor_bytes);
  if (format.affine) block.minimum_factor = load<uint16_t>(place.factor(1, row));
  if (format.values == chunk_values) unpack_scales(format, place.lane_of(place.scales, lane), half, block);
  for (int quad = 0; quad < format.values / 4; ++quad) {
    const uint32_t word = unpack_quad(format.bits, place.lane_of(place.codes, lane), half, quad);
    std::memcpy(block.codes + 4 * quad, &word, sizeof word);
  }
  return block;
}

int float_place(DType dtype, int lanes, int row) { return dtype == DType::bf16 ? row % lanes * 2 + row / lanes : row; }

/// Moves the columns from `begin` to `end` of one row.
template <class Word>
void pack_floats(const std::byte* row, int64_t begin, int64_t end, int panel_rows, std::byte* out) {
  for (int64_t column = begin; column < end; ++column) {
    std::memcpy(out + column * panel_rows * sizeof(Word), row + column * sizeof(Word), sizeof(Word));
  }
}

}  // namespace

Panels::Panels(DType dtype, int64_t width, int panel_rows)
    : dtype_(dtype),
      format_(is_quantized(dtype) && !quant::is_checkpoint_format(dtype) ? &quant::block_format(dtype) : nullptr),
      width_(width),
      row_bytes_(byte_size(dtype, width)),
      panel_rows_(panel_rows) {
  if (width % block_values(dtype) != 0) {
    fail(ErrorKind::invalid_argument, "{} needs rows that are a multiple of {}, not of {} values.", name(dtype),
         block_values(dtype), width);
  }
}

void Panels::pack(const std::byte* source, int rows, std::byte* panel) const {
  if (quant::is_checkpoint_format(dtype_))
    return CheckpointPanel{dtype_, width_, panel_rows_}.pack(source, rows, panel);
  const int lanes = panel_rows_ / 2;
  const auto row_at = [&](int row) { return source + std::min(row, rows - 1) * row_bytes_; };
  if (format_ == nullptr) {
    const auto move = dtype_ == DType::f32 ? pack_floats<uint32_t> : pack_floats<uint16_t>;
    constexpr int64_t columns = 128;  // whose part of the panel stays in the first cache
    for (int64_t begin = 0; begin < width_; begin += columns) {
      for (int row = 0; row < panel_rows_; ++row) {
        move(row_at(row), begin, std::min(begin + columns, width_), panel_rows_,
             panel + float_place(dtype_, lanes, row) * block_bytes(dtype_));
      }
    }
    return;
  }
  if (has_word_panels(*format_)) {
    for (int64_t at = 0; at < row_bytes_; at += format_->bytes) {
      for (int row = 0; row < panel_rows_; ++row)
        scatter_block(*format_, row_at(row) + at, row, panel_rows_, panel + at * panel_rows_);
    }
    return;
  }
  std::array<UnpackedBlock, 2> pair;
  for (int64_t block = 0; block < width_ / format_->values; ++block) {
    const BlockPlace place(*format_, width_, lanes, panel, block);
    for (int lane = 0; lane < lanes; ++lane) {
      for (int half = 0; half < 2; ++half)
        format_->unpack(row_at(half * lanes + lane) + block * format_->bytes, pair[half]);
      pack_lane(*format_, pair, place, lane);
    }
  }
}

void Panels::decode_row(const std::byte* matrix, int64_t row, float* values) const {
  const std::byte* panel = matrix + row / panel_rows_ * bytes();
  const int within = static_cast<int>(row % panel_rows_);
  if (quant::is_checkpoint_format(dtype_)) {
    return CheckpointPanel{dtype_, width_, panel_rows_}.decode_row(panel, within, values);
  }
  if (format_ == nullptr) {
    const int64_t size = block_bytes(dtype_);
    const std::byte* first = panel + float_place(dtype_, panel_rows_ / 2, within) * size;
    for (int64_t column = 0; column < width_; ++column) {
      quant::decode(dtype_, first + column * panel_rows_ * size, {values + column, 1});
    }
    return;
  }
  if (has_word_panels(*format_)) {
    std::array<std::byte, chunk_values> block;
    for (int64_t at = 0; at < row_bytes_; at += format_->bytes, values += chunk_values) {
      gather_block(*format_, panel + at * panel_rows_, within, panel_rows_, block.data());
      quant::decode(dtype_, block.data(), {values, chunk_values});
    }
    return;
  }
  for (int64_t block = 0; block < width_ / format_->values; ++block) {
    const BlockPlace place(*format_, width_, panel_rows_ / 2, panel, block);
    quant::decode_unpacked(*format_, unpack_row(*format_, place, within), values + block * format_->values);
  }
}

}  // namespace treadle::cpu
