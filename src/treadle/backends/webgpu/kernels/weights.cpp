#include "treadle/backends/webgpu/kernels/weights.h"

#include <algorithm>
#include <cstring>

#include "treadle/base/format.h"

namespace treadle::webgpu {
namespace {

constexpr int64_t unit_values = 32;
constexpr uint32_t each_byte = 0x01010101;

/// Bits `low` up to `low + bits` of each code of as many quads as fill a word.
uint32_t gather_bits(const uint32_t* quads, int low, int bits) {
  uint32_t word = 0;
  for (int i = 0; i < 8 / bits; ++i) word |= (quads[i] >> low & ((1U << bits) - 1) * each_byte) << i * bits;
  return word;
}

void store_word(std::byte* place, uint32_t word) { std::memcpy(place, &word, sizeof word); }

}  // namespace

bool has_shaders(DType dtype) { return is_float(dtype) || (is_quantized(dtype) && dtype <= DType::tq2_0); }

void describe_format(Dispatch& dispatch, const quant::BlockFormat& format) {
  uint32_t levels[4] = {};
  if (format.levels != nullptr) std::memcpy(levels, format.levels, sizeof levels);
  for (int i = 0; i < 4; ++i) dispatch.number(formatted("levels{}", i), levels[i]);
  dispatch.number("zero", format.zero).real("unit", format.unit);
}

RowLayout::RowLayout(DType dtype, int64_t width) : dtype_(dtype), width_(width) {
  if (!has_shaders(dtype)) {
    fail(ErrorKind::unsupported, "webgpu has no shaders for weights in {}. Use --device cpu.", name(dtype));
  }
  if (is_float(dtype)) {
    units_ = divide_up(byte_size(dtype, width), vector_bytes);
    bytes_ = units_ * vector_bytes;
    return;
  }
  format_ = &quant::block_format(dtype);
  bits_ = format_->bits;
  units_ = width / unit_values;
  if (format_->values > format_->group_values) scale_bytes_ = (format_->affine ? 2 : 1) * (32 / format_->group_values);
  factor_bytes_ = format_->exponent_scale ? 1 : format_->affine ? 4 : 2;
  pairs_ = units_ * 4 * (bits_ & 12);
  singles_ = pairs_ + units_ * 4 * (bits_ & 2);
  scales_ = singles_ + units_ * 4 * (bits_ & 1);
  factors_ = round_up(scales_ + units_ * scale_bytes_, 4);
  bytes_ = round_up(factors_ + width / format_->values * factor_bytes_, vector_bytes);
}

void RowLayout::pack_unit(const quant::UnpackedBlock& block, int64_t unit, std::byte* packed) const {
  const int64_t first = unit * unit_values % format_->values;
  const uint8_t* codes = block.codes + first;
  uint32_t quads[8];
  std::memcpy(quads, codes, sizeof quads);
  for (int64_t i = 0; bits_ == 8 && i < unit_values; ++i) {
    packed[(i / 16 * units_ + unit) * vector_bytes + i % 16] = static_cast<std::byte>(codes[i] - format_->zero);
  }
  for (int64_t i = 0; (bits_ & 4) != 0 && i < 4; ++i) {
    store_word(packed + unit * vector_bytes + 4 * i, gather_bits(quads + 2 * i, 0, 4));
  }
  for (int64_t i = 0; (bits_ & 2) != 0 && i < 2; ++i) {
    store_word(packed + pairs_ + 4 * (i * units_ + unit), gather_bits(quads + 4 * i, bits_ & 4, 2));
  }
  if ((bits_ & 1) != 0) store_word(packed + singles_ + 4 * unit, gather_bits(quads, bits_ & 6, 1));
  if (scale_bytes_ == 0) return;
  const int64_t group = first / format_->group_values;
  const int64_t groups = unit_values / format_->group_values;
  std::byte* scales = packed + scales_ + unit * scale_bytes_;
  std::memcpy(scales, block.scales + group, groups);
  if (format_->affine) std::memcpy(scales + groups, block.minimums + group, groups);
}

void RowLayout::pack(const std::byte* row, std::byte* packed) const {
  if (format_ == nullptr) {
    std::copy_n(row, byte_size(dtype_, width_), packed);
    return;
  }
  const int64_t block_units = format_->values / unit_values;
  for (int64_t index = 0; index < width_ / format_->values; ++index) {
    quant::UnpackedBlock block;
    format_->unpack(row + index * format_->bytes, block);
    for (int64_t i = 0; i < block_units; ++i) pack_unit(block, index * block_units + i, packed);
    const uint32_t factors = block.scale_factor | (format_->affine ? uint32_t{block.minimum_factor} << 16 : 0);
    std::memcpy(packed + factors_ + index * factor_bytes_, &factors, factor_bytes_);
  }
}

void RowLayout::describe(Dispatch& dispatch) const {
  dispatch.constant("BLOCKS", format_ != nullptr).number("width", width_).number("units", units_);
  dispatch.number("row_bytes", bytes_);
  if (format_ == nullptr) {
    dispatch.constant("UNIT_QUADS", 4 / block_bytes(dtype_)).constant("BF16", dtype_ == DType::bf16);
    return;
  }
  describe_format(dispatch, *format_);
  dispatch.constant("UNIT_QUADS", 8)
      .constant("BLOCK_UNITS", format_->values / unit_values)
      .constant("BYTES", bits_ >> 3)
      .constant("NIBBLES", bits_ >> 2 & 1)
      .constant("PAIRS", bits_ >> 1 & 1)
      .constant("SINGLES", bits_ & 1)
      .constant("SCALE_BYTES", scale_bytes_)
      .constant("FACTOR_BYTES", factor_bytes_)
      .constant("HALF_GROUPS", format_->group_values < unit_values)
      .constant("AFFINE", format_->affine)
      .constant("LOOKS_UP", format_->levels != nullptr)
      .number("pairs", pairs_)
      .number("singles", singles_)
      .number("scales", scales_)
      .number("factors", factors_);
}

void MatrixPiece::bind(Dispatch& dispatch, size_t index) const {
  const int64_t row_bytes = RowLayout(weight.dtype(), weight.size(1)).bytes();
  dispatch.bind({.name = formatted("weights{}", index),
                 .type = "vec4u",
                 .tensor = weight,
                 .offset = first * row_bytes,
                 .bytes = rows * row_bytes,
                 .read_only = true},
                vector_bytes);
}

std::vector<MatrixPiece> pieces_of(const Tensor& weight, const Properties& properties) {
  const int64_t rows = weight.size(0);
  const int64_t most = properties.rows_per_binding(rows, RowLayout(weight.dtype(), weight.size(1)).bytes());
  std::vector<MatrixPiece> pieces;
  for (int64_t first = 0; first < rows; first += most) pieces.push_back({weight, first, std::min(most, rows - first)});
  return pieces;
}

bool is_repacked(const Tensor& weight) {
  return weight.layout() == Layout::matrix && weight.is_contiguous() &&
         weight.size(0) * RowLayout(weight.dtype(), weight.size(1)).bytes() ==
             static_cast<int64_t>(weight.storage()->size);
}

bool embedding_kernel(const Node& node, Kernel& kernel) {
  const Tensor& table = node.inputs[0];
  if (!is_repacked(table)) return false;
  const Tensor ids = kernel.dense(node.inputs[1]);
  std::vector<MatrixPiece> pieces = pieces_of(table, kernel.properties());
  if (pieces.empty()) pieces.push_back({table});  // which refuses every id
  for (const MatrixPiece& piece : pieces) {
    Dispatch gather("embedding");
    RowLayout(table.dtype(), table.size(1)).describe(gather);
    piece.bind(gather, 0);
    kernel.add(gather.constant("MATRICES", 1)
                   .tensor("ids", ids)
                   .tensor("y", node.outputs[0])
                   .number("tokens", ids.count())
                   .number("rows", table.size(0))
                   .number("first", piece.first)
                   .number("held", piece.rows)
                   .fault("outside", "embedding: id {0} is outside a table of {1} rows.")
                   .threads(ids.count() * divide_up(table.size(1), 4)));
  }
  return true;
}

}  // namespace treadle::webgpu
