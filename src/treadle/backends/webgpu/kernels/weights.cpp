#include "treadle/backends/webgpu/kernels/weights.h"

#include <algorithm>
#include <cstring>

#include "treadle/base/format.h"
#include "treadle/quant/checkpoint_blocks.h"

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

bool has_integer_codes(DType dtype) { return is_quantized(dtype) && dtype != DType::nf4 && dtype != DType::fp8; }

/// The formats of checkpoints have no descriptor. This is as much of one as their planes need.
quant::BlockFormat format_of(DType dtype) {
  if (!quant::is_checkpoint_format(dtype)) return quant::block_format(dtype);
  const int values = dtype == DType::int4 ? int{unit_values} : quant::checkpoint_block_values;
  const int bits = dtype == DType::fp8 ? 8 : 4;
  return {.dtype = dtype, .values = values, .group_values = values, .bits = bits, .affine = dtype == DType::int4};
}

template <class Block>
Block read_block(const std::byte* stored) {
  Block block;
  std::memcpy(&block, stored, sizeof block);
  return block;
}

}  // namespace

void describe_format(Dispatch& dispatch, const quant::BlockFormat& format, const std::string& suffix) {
  uint32_t levels[4] = {};
  if (format.levels != nullptr) std::memcpy(levels, format.levels, sizeof levels);
  for (int i = 0; i < 4; ++i) dispatch.number(formatted("levels{}_{}", suffix, i), levels[i]);
  dispatch.number("zero" + suffix, format.zero).real("unit" + suffix, format.unit);
}

bool uses_int8(const Properties& properties, const Tensor& weight) {
  return properties.subgroups && has_integer_codes(weight.dtype());
}

RowLayout::RowLayout(DType dtype, int64_t width) : dtype_(dtype), width_(width) {
  if (is_float(dtype)) {
    units_ = divide_up(byte_size(dtype, width), vector_bytes);
    bytes_ = units_ * vector_bytes;
    return;
  }
  if (!is_quantized(dtype)) {
    fail(ErrorKind::unsupported, "webgpu has no shaders for weights in {}. Use --device cpu.", name(dtype));
  }
  format_ = format_of(dtype);
  units_ = width / unit_values;
  if (format_.values > format_.group_values) scale_bytes_ = (format_.affine ? 2 : 1) * (32 / format_.group_values);
  factor_bytes_ = format_.exponent_scale ? 1 : format_.affine || !has_integer_codes(dtype) ? 4 : 2;
  if (dtype == DType::int4) {
    scale_bytes_ = 1;
    factor_bytes_ = 2;
  }
  pairs_ = units_ * 4 * (format_.bits & 12);
  singles_ = pairs_ + units_ * 4 * (format_.bits & 2);
  scales_ = singles_ + units_ * 4 * (format_.bits & 1);
  factors_ = round_up(scales_ + units_ * scale_bytes_, 4);
  bytes_ = round_up(factors_ + width / format_.values * factor_bytes_, vector_bytes);
}

int64_t RowLayout::unit_quads() const { return is_float(dtype_) ? 4 / block_bytes(dtype_) : unit_values / 4; }

void RowLayout::pack_codes(const uint8_t* codes, int64_t unit, std::byte* packed) const {
  const int bits = format_.bits;
  uint32_t quads[8];
  std::memcpy(quads, codes, sizeof quads);
  for (int64_t i = 0; bits == 8 && i < unit_values; ++i) {
    packed[(i / 16 * units_ + unit) * vector_bytes + i % 16] = static_cast<std::byte>(codes[i] - format_.zero);
  }
  for (int64_t i = 0; (bits & 4) != 0 && i < 4; ++i) {
    store_word(packed + unit * vector_bytes + 4 * i, gather_bits(quads + 2 * i, 0, 4));
  }
  for (int64_t i = 0; (bits & 2) != 0 && i < 2; ++i) {
    store_word(packed + pairs_ + 4 * (i * units_ + unit), gather_bits(quads + 4 * i, bits & 4, 2));
  }
  if ((bits & 1) != 0) store_word(packed + singles_ + 4 * unit, gather_bits(quads, bits & 6, 1));
}

void RowLayout::pack_block(const std::byte* stored, int64_t index, std::byte* packed) const {
  quant::UnpackedBlock block;
  format_.unpack(stored, block);
  const int64_t groups = unit_values / format_.group_values;
  for (int64_t first = 0; first < format_.values; first += unit_values) {
    const int64_t unit = (index * format_.values + first) / unit_values;
    pack_codes(block.codes + first, unit, packed);
    if (scale_bytes_ == 0) continue;
    std::byte* scales = packed + scales_ + unit * scale_bytes_;
    std::memcpy(scales, block.scales + first / format_.group_values, groups);
    if (format_.affine) std::memcpy(scales + groups, block.minimums + first / format_.group_values, groups);
  }
  const uint32_t factors = block.scale_factor | (format_.affine ? uint32_t{block.minimum_factor} << 16 : 0);
  std::memcpy(packed + factors_ + index * factor_bytes_, &factors, factor_bytes_);
}

// Each of these blocks starts with the four bytes of its scales.
void RowLayout::pack_checkpoint_block(const std::byte* stored, int64_t index, std::byte* packed) const {
  uint8_t codes[quant::checkpoint_block_values];
  if (dtype_ == DType::int4) {
    const auto block = read_block<quant::Int4Block>(stored);
    for (int i = 0; i < std::ssize(codes); ++i) codes[i] = block.codes[i % 32] >> i / 32 * 4 & 15;
    for (int i = 0; i < 2; ++i) packed[scales_ + 2 * index + i] = static_cast<std::byte>(block.zeros >> 4 * i & 15);
  } else if (dtype_ == DType::nf4) {
    const auto block = read_block<quant::Nf4Block>(stored);
    for (int i = 0; i < std::ssize(codes); ++i) codes[i] = block.codes[i / 2] >> i % 2 * 4 & 15;
  } else {
    std::memcpy(codes, stored + offsetof(quant::Fp8Block, codes), sizeof codes);
  }
  for (int64_t i = 0; i < 2; ++i) pack_codes(codes + i * unit_values, 2 * index + i, packed);
  std::memcpy(packed + factors_ + 4 * index, stored, 4);
}

void RowLayout::pack(const std::byte* row, std::byte* packed) const {
  if (is_float(dtype_)) {
    std::copy_n(row, byte_size(dtype_, width_), packed);
    return;
  }
  const auto pack_one = format_.unpack != nullptr ? &RowLayout::pack_block : &RowLayout::pack_checkpoint_block;
  const int64_t blocks = width_ / block_values(dtype_);
  const int64_t stored_bytes = block_bytes(dtype_);
  for (int64_t index = 0; index < blocks; ++index) (this->*pack_one)(row + index * stored_bytes, index, packed);
}

void RowLayout::describe(Dispatch& dispatch, size_t index) const {
  const std::string suffix = std::to_string(index);
  const bool float_codes = is_quantized(dtype_) && !has_integer_codes(dtype_);
  if (index == 0) {
    dispatch.constant("BLOCKS", is_quantized(dtype_)).constant("UNIT_QUADS", unit_quads());
    dispatch.number("width", width_).number("units", units_);
    for (int i = 0; float_codes && i < 16; ++i) dispatch.real(formatted("nf{}", i), quant::nf4_levels[i]);
  }
  dispatch.number("row_bytes" + suffix, bytes_);
  if (is_float(dtype_)) {
    dispatch.constant("BF16" + suffix, dtype_ == DType::bf16);
    return;
  }
  describe_format(dispatch, format_, suffix);
  dispatch.constant("BLOCK_UNITS" + suffix, format_.values / unit_values)
      .constant("BYTES" + suffix, format_.bits >> 3)
      .constant("NIBBLES" + suffix, format_.bits >> 2 & 1)
      .constant("PAIRS" + suffix, format_.bits >> 1 & 1)
      .constant("SINGLES" + suffix, format_.bits & 1)
      .constant("SCALE_BYTES" + suffix, scale_bytes_)
      .constant("FACTOR_BYTES" + suffix, factor_bytes_)
      .constant("HALF_GROUPS" + suffix, format_.group_values < unit_values)
      .constant("AFFINE" + suffix, format_.affine)
      .constant("LOOKS_UP" + suffix, format_.levels != nullptr)
      .constant("OFFSET" + suffix, format_.zero != 0 && format_.bits < 8 && format_.levels == nullptr)
      .constant("ZERO_POINTS" + suffix, dtype_ == DType::int4)
      .constant("FLOAT_CODES" + suffix, float_codes)
      .number("pairs" + suffix, pairs_)
      .number("singles" + suffix, singles_)
      .number("scales" + suffix, scales_)
      .number("factors" + suffix, factors_);
}

void MatrixPiece::bind(Dispatch& dispatch, size_t index) const {
  const RowLayout layout(weight.dtype(), weight.size(1));
  layout.describe(dispatch, index);
  Dispatch::Binding binding = {.name = formatted("weights{}", index),
                               .type = "vec4u",
                               .tensor = weight,
                               .offset = first * layout.bytes(),
                               .bytes = rows * layout.bytes(),
                               .read_only = true};
  dispatch.bind(binding, vector_bytes);
  if (is_float(weight.dtype())) return;
  binding.name = formatted("words{}", index);
  binding.type = "u32";
  dispatch.bind(binding, sizeof(uint32_t));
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
