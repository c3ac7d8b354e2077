// Repacked matrices. A row is a multiple of 16 bytes. In a float format it is the values, and then zeros. In a block
// format it is planes, each with an entry for every unit of 32 values, so that neighbouring threads read neighbouring
// bytes. In a word of codes, byte b belongs to value b of a quad.
//
//   bytes     twice 16 bytes: quads 0 to 3, and 4 to 7; signed, with the format's zero taken off
//   nibbles   16 bytes: the low four bits of two quads in each word
//   pairs     twice 4 bytes: the next two bits of four quads
//   singles   4 bytes: the last bit of all eight
//   scales    where a block has several groups: the unit's scales, then its minimums. In int4: its zero
//   factors   for each block: the scale's factor, then the minimum's. In nf4 and fp8: the scale, as f32
#pragma once

#include "treadle/backends/webgpu/kernel.h"
#include "treadle/quant/block_format.h"

namespace treadle::webgpu {

/// The numbers that factors.wgsl takes, with `suffix` after their names.
void describe_format(Dispatch& dispatch, const quant::BlockFormat& format, const std::string& suffix = "");

/// Whether a product with it rounds its input, and takes packed int8 dot products.
bool uses_int8(const Properties& properties, const Tensor& weight);

class RowLayout {
 public:
  RowLayout(DType dtype, int64_t width);

  int64_t bytes() const { return bytes_; }
  int64_t units() const { return units_; }
  int64_t unit_quads() const;
  /// From a row as files store it, into zeroed bytes.
  void pack(const std::byte* row, std::byte* packed) const;
  /// Gives weights.wgsl what it reads about one matrix; with the first, also what all have in common.
  void describe(Dispatch& dispatch, size_t index) const;

 private:
  void pack_codes(const uint8_t* codes, int64_t unit, std::byte* packed) const;
  void pack_block(const std::byte* stored, int64_t index, std::byte* packed) const;
  void pack_checkpoint_block(const std::byte* stored, int64_t index, std::byte* packed) const;

  DType dtype_;
  int64_t width_;
  quant::BlockFormat format_ = {};  // of 0 values for floats
  int scale_bytes_ = 0;
  int factor_bytes_ = 0;
  int64_t units_ = 0;
  // Where each plane starts.
  int64_t pairs_ = 0;
  int64_t singles_ = 0;
  int64_t scales_ = 0;
  int64_t factors_ = 0;
  int64_t bytes_ = 0;
};

/// The rows of a repacked matrix that lie in one buffer.
struct MatrixPiece {
  Tensor weight;
  int64_t first = 0;
  int64_t rows = 0;

  /// Binds them as weightsINDEX, in a block format also as wordsINDEX, and describes their format.
  void bind(Dispatch& dispatch, size_t index) const;
  /// The part of a tensor whose last dimension follows the matrix's rows, if it is defined.
  Tensor share_of(const Tensor& x) const { return x.defined() ? x.slice(-1, first, first + rows) : x; }
};

std::vector<MatrixPiece> pieces_of(const Tensor& weight, const Properties& properties);

/// Whether it is a whole matrix from `load_weight`.
bool is_repacked(const Tensor& weight);

}  // namespace treadle::webgpu
