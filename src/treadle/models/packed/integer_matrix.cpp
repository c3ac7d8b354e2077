#include "treadle/models/packed/integer_matrix.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/packed/packed_module.h"
#include "treadle/quant/checkpoint_blocks.h"
#include "treadle/quant/codec.h"

namespace treadle {
namespace {

/// The files keep a column's rows together and blocks a row's columns, so rows go in tiles that stay in the cache.
constexpr int tile_rows = 256;
constexpr std::array<int, 8> awq_fields = {0, 4, 1, 5, 2, 6, 3, 7};  // of each output in its word

/// One byte for each row of a tile, in the order of the file's fields.
using Line = std::array<uint8_t, tile_rows>;

uint32_t word_at(const Tensor& words, int64_t index) {
  uint32_t word = 0;
  std::memcpy(&word, words.host_data() + 4 * index, sizeof word);
  return word;
}

bool has_middle_zeros(const IntegerMatrix& matrix) {
  if (!matrix.zeros.defined()) return true;
  const uint32_t middle = matrix.bits == 4 ? 0x88888888 : 0x80808080;
  const int64_t count = matrix.zeros.count();
  int64_t index = 0;
  while (index < count && word_at(matrix.zeros, index) + matrix.zero_offset == middle) ++index;
  release_pages(matrix.zeros);
  return index == count;
}

/// Under 2^-14 an f16 has too few bits for some scales of bf16, which then move by at most 2^-25.
std::vector<uint16_t> scales_in_f16(const TensorEntry& entry, float headroom) {
  const std::vector<float> values = finite_values(entry);
  std::vector<uint16_t> halves(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    halves[i] = quant::to_f16(values[i]);
    const float size = std::abs(values[i]);
    if (size * headroom <= 65504 && (size < 0x1p-14F || quant::from_f16(halves[i]) == values[i])) continue;
    fail(ErrorKind::unsupported, "{} holds the scale {}, which Treadle's f16 scales cannot hold.", entry.name,
         values[i]);
  }
  return halves;
}

class BlockWriter {
 public:
  BlockWriter(const IntegerMatrix& matrix, DType dtype)
      : matrix_(matrix),
        dtype_(dtype),
        pairs_runs_(dtype == DType::int4 && matrix.bits == 4),
        runs_(std::ssize(matrix.groups)),
        scales_(scales_in_f16(matrix.scales, dtype == DType::int4 && matrix.bits == 8 ? 16 : 1)) {}

  void write(RowRange rows, std::byte* target) const {
    matrix_.layout == CodeLayout::rows ? write_rows(rows, target) : write_tiles(rows, target);
    release_pages(matrix_.codes);
    if (matrix_.zeros.defined()) release_pages(matrix_.zeros);
  }

 private:
  int64_t row_blocks() const { return pairs_runs_ ? (runs_ + 1) / 2 : runs_; }
  int code_bytes() const { return dtype_ == DType::q4_0 ? run_columns / 2 : run_columns; }

  void write_rows(RowRange rows, std::byte* target) const {
    const int64_t width = std::ssize(matrix_.columns);
    const int64_t bytes = block_bytes(dtype_);
    const int count = code_bytes();
    const int bits = matrix_.bits;
    const std::byte flip{static_cast<uint8_t>(dtype_ == DType::q8_0 ? 128 : 0)};
    std::vector<std::byte> sorted(width + run_columns);  // past the last column, 0
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const std::byte* stored = matrix_.codes.host_data() + row * width * bits / 8;
      std::ranges::transform(matrix_.columns, sorted.begin(), [=](int32_t column) {
        return bits == 8 ? stored[column] ^ flip : stored[column >> 1] >> (column & 1) * 4 & std::byte{15};
      });
      for (int64_t block = 0; block < row_blocks(); ++block, target += bytes) {
        write_header(block, row, target);
        const std::byte* codes = &sorted[block * count * 8 / bits];
        std::byte* own = target + bytes - count;
        for (int i = 0; i < count; ++i) own[i] = bits == 8 ? codes[i] : codes[i] | codes[i + count] << 4;
      }
    }
  }

  void write_tiles(RowRange rows, std::byte* target) const {
    const int64_t blocks = row_blocks();
    const int64_t bytes = block_bytes(dtype_);
    const int lines = code_bytes();
    std::array<Line, run_columns> codes;
    for (int64_t top = rows.begin / 8 * 8; top < rows.end; top += tile_rows) {
      for (int64_t block = 0; block < blocks; ++block) {
        for (int i = 0; i < lines; ++i) read_line(block, i, top, codes[i]);
        for (int64_t row = std::max(top, rows.begin); row < std::min(top + tile_rows, rows.end); ++row) {
          std::byte* own = target + ((row - rows.begin) * blocks + block) * bytes;
          write_header(block, row, own);
          const int64_t place = field_of(row) - top;
          own += bytes - lines;
#pragma GCC unroll 16
          for (int i = 0; i < lines; ++i) own[i] = std::byte{codes[i][place]};
        }
      }
    }
  }

  int64_t field_of(int64_t row) const {
    return matrix_.layout == CodeLayout::awq ? (row & ~7) + awq_fields[row & 7] : row;
  }

  /// The codes of the `index`-th sorted column. Past the last they are 0.
  Line read_column(int64_t index, int64_t top) const {
    Line line{};
    if (index >= std::ssize(matrix_.columns)) return line;
    const int64_t column = matrix_.columns[index];
    const int64_t count = std::min<int64_t>(tile_rows, matrix_.rows - top);
    if (matrix_.layout == CodeLayout::awq) {
      std::array<uint8_t, tile_rows / 2> pairs{};
      std::memcpy(pairs.data(), matrix_.codes.host_data() + (column * matrix_.rows + top) / 2, count / 2);
      for (int i = 0; i < tile_rows / 2; ++i) {
        line[2 * i] = pairs[i] & 15;
        line[2 * i + 1] = pairs[i] >> 4;
      }
      return line;
    }
    const int fields = 32 / matrix_.bits;
    const auto shift = static_cast<uint32_t>(column % fields * matrix_.bits);
    const uint32_t mask = (1U << matrix_.bits) - 1;
    std::array<uint32_t, tile_rows> words{};
    std::memcpy(words.data(), matrix_.codes.host_data() + 4 * (column / fields * matrix_.rows + top), 4 * count);
    for (int i = 0; i < tile_rows; ++i) line[i] = words[i] >> shift & mask;
    return line;
  }

  /// Byte `index` of a block's codes.
  void read_line(int64_t block, int index, int64_t top, Line& out) const {
    const int64_t first = block * run_columns * (pairs_runs_ ? 2 : 1) + index;
    Line line = read_column(first, top);
    if (matrix_.bits == 4) {
      const Line high = read_column(first + (pairs_runs_ ? run_columns : run_columns / 2), top);
      for (int i = 0; i < tile_rows; ++i) line[i] |= high[i] << 4;
    } else if (dtype_ == DType::q8_0) {
      for (uint8_t& code : line) code ^= 128;
    }
    out = line;
  }

  uint16_t scale_of(int64_t run, int64_t row) const {
    const int64_t group = matrix_.groups[run];
    return scales_[matrix_.layout == CodeLayout::rows ? row * matrix_.scales.shape[1] + group
                                                      : group * matrix_.rows + row];
  }

  uint32_t zero_of(int64_t run, int64_t row) const {
    const int64_t group = matrix_.groups[run];
    const int64_t bit = field_of(row) * matrix_.bits;
    const int64_t words = matrix_.zeros.size(1);
    const int64_t word = matrix_.layout == CodeLayout::rows ? (bit >> 5) * words + group : group * words + (bit >> 5);
    return (word_at(matrix_.zeros, word) + matrix_.zero_offset) >> (bit & 31) & ((1U << matrix_.bits) - 1);
  }

  void write_header(int64_t block, int64_t row, std::byte* target) const {
    const int64_t run = pairs_runs_ ? 2 * block : block;
    const uint16_t scale = scale_of(run, row);
    std::memcpy(target, &scale, sizeof scale);
    if (dtype_ != DType::int4) return;
    uint32_t zeros = zero_of(run, row);
    uint16_t second = 0;
    if (!pairs_runs_) {
      second = quant::to_f16(16 * quant::from_f16(scale));
    } else if (run + 1 < runs_) {
      second = scale_of(run + 1, row);
      zeros |= zero_of(run + 1, row) << 4;
    }
    std::memcpy(target + sizeof scale, &second, sizeof second);
    target[offsetof(quant::Int4Block, zeros)] = static_cast<std::byte>(zeros);
  }

  const IntegerMatrix& matrix_;
  DType dtype_;
  bool pairs_runs_;  // whether a block holds two
  int64_t runs_;
  std::vector<uint16_t> scales_;
};

/// As PackedMatrix::columns.
std::vector<int32_t> held_columns(const IntegerMatrix& matrix, DType dtype) {
  std::vector<int32_t> held;
  const int copies = dtype == DType::int4 && matrix.bits == 8 ? 2 : 1;
  for (auto run = matrix.columns.begin(); run != matrix.columns.end(); run += run_columns) {
    for (int copy = 0; copy < copies; ++copy) held.insert(held.end(), run, run + run_columns);
  }
  // Half a block is filled up with weights of 0.
  held.resize(held.size() + held.size() % block_values(dtype));
  if (held.size() == matrix.columns.size() && std::ranges::is_sorted(held)) return {};
  return held;
}

}  // namespace

std::vector<int32_t> consecutive_groups(int64_t width, int64_t size) {
  std::vector<int32_t> group_of(width);
  for (int64_t column = 0; column < width; ++column) group_of[column] = static_cast<int32_t>(column / size);
  return group_of;
}

std::vector<int32_t> read_groups(const TensorEntry& entry, int64_t width, int64_t groups) {
  require_form(entry.format == "i32" && entry.shape == Shape{width}, entry,
               formatted("it must be i32 [{}], a group for each column", width));
  std::vector<int32_t> group_of = entry.tensor().read<int32_t>();
  release_pages(entry.tensor());
  const auto [least, most] = std::ranges::minmax(group_of);
  if (least < 0 || most >= groups) {
    fail(ErrorKind::invalid_data, "{}: tensor {} names group {}, but there are {}. The checkpoint is damaged.",
         entry.file.string(), entry.name, least < 0 ? least : most, groups);
  }
  return group_of;
}

void sort_columns(IntegerMatrix& matrix, const std::vector<int32_t>& group_of) {
  matrix.columns.resize(group_of.size());
  std::iota(matrix.columns.begin(), matrix.columns.end(), 0);
  const auto group = [&](int32_t column) { return group_of[column]; };
  const auto place = [&](int32_t column) { return std::pair(group_of[column], column); };
  if (!std::ranges::is_sorted(group_of)) std::ranges::sort(matrix.columns, {}, place);
  for (size_t first = 0; first < group_of.size(); first += run_columns) {
    const size_t last = first + run_columns - 1;
    if (last >= group_of.size() || group(matrix.columns[first]) != group(matrix.columns[last])) {
      fail(ErrorKind::unsupported, "{}: group {} of tensor {} is no multiple of {} columns, which Treadle needs.",
           matrix.scales.file.string(), group(matrix.columns[first]), matrix.scales.name, run_columns);
    }
    matrix.groups.push_back(group(matrix.columns[first]));
  }
}

PackedMatrix pack_integers(IntegerMatrix matrix, bool may_be_symmetric) {
  const DType centered = matrix.bits == 4 ? DType::q4_0 : DType::q8_0;
  const DType dtype = may_be_symmetric && has_middle_zeros(matrix) ? centered : DType::int4;
  PackedMatrix packed = {
      .rows = matrix.rows, .width = std::ssize(matrix.columns), .dtype = dtype, .columns = held_columns(matrix, dtype)};
  packed.write = [dtype, own = std::move(matrix)](RowRange rows, std::byte* target) {
    BlockWriter(own, dtype).write(rows, target);
  };
  return packed;
}

}  // namespace treadle
