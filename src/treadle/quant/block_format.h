// Every block format in one shape, so that decoding and repacking are written once:
//
//   value[i] = unit * scale_factor * scales[g] * (codes[i] - zero) - minimum_factor * minimums[g]
//
// where g = i / group_values. A table-lookup format has levels[codes[i]] in place of codes[i].
#pragma once

#include <cstddef>
#include <cstdint>

#include "treadle/quant/dtype.h"

namespace treadle::quant {

/// One block with its bit packing undone. Only the entries that the format has are written.
struct UnpackedBlock {
  uint8_t codes[256];
  int8_t scales[16];        // 1 in a format of one group
  uint8_t minimums[16];     // 1 in an affine format of one group
  uint16_t scale_factor;    // f16 bits; with `exponent_scale`, the byte e of 2^(e - 128)
  uint16_t minimum_factor;  // f16 bits; only in affine formats
};

struct BlockFormat {
  DType dtype;
  int values;        // in a block: 32 or 256
  int bytes;         // in a block, as files store it
  int group_values;  // that share a scale
  int bits;          // in a code
  int zero;
  bool affine;  // whether it has minimums

  void (*unpack)(const std::byte* block, UnpackedBlock& out);
  /// Null for a format that Treadle only reads.
  void (*quantize)(const float* values, std::byte* block);

  const uint8_t* levels = nullptr;  // 16 of them, in a table-lookup format
  bool exponent_scale = false;      // whether the scale factor is a power of two, stored in one byte
  float unit = 1;                   // a power of two
  int largest_scale = 1;            // of a group, and its largest minimum
};

/// The descriptor of a quantized dtype.
const BlockFormat& block_format(DType dtype);

/// Fills `format.values` values by the formula above.
void decode_unpacked(const BlockFormat& format, const UnpackedBlock& block, float* values);

}  // namespace treadle::quant
