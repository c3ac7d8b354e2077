// The panels (panels.h) of int4, nf4 and fp8, whose blocks have 64 values.
//
//   int4   a chunk is a header for each block and then 4-bit codes, as in other formats. A header is
//          f16 [2 groups][rows] scales and u8 [rows] zeros
//   nf4    for each block, f32 [rows] scales and u32 [8][rows] codes of eight columns
//   fp8    for each block, f32 [rows] scales and u16 [32][rows] codes of two columns
#pragma once

#include <cstddef>
#include <cstdint>

#include "treadle/quant/dtype.h"

namespace treadle::cpu {

struct CheckpointPanel {
  DType dtype;
  int64_t width;
  int rows;

  /// Like those of Panels, for one panel.
  void pack(const std::byte* source, int source_rows, std::byte* panel) const;
  void decode_row(const std::byte* panel, int row, float* values) const;
};

}  // namespace treadle::cpu
