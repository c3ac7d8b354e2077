// The CPU's layout of a matrix. It holds the same bits as the file, in the order that vector code reads them.
//
// A panel is two vectors of rows, and a lane is a row, so that every sum runs along the row in one order. The two
// vectors are its halves. A panel is a run of chunks of 256 columns, each a header and then codes.
//
//   codes, for each 32 columns; a lane holds four neighbouring columns (a quad), one in each byte
//     4 to 6 bits   8 vectors, one for each quad: half 0 in the low nibbles, half 1 in the high
//     5 bits        then 1 vector for each half: bit q belongs to quad q
//     6 bits        then 2 vectors for each half: two bits for each of four quads
//     8 bits        16 vectors: [quad][half]
//   header of a format with blocks of 32, for each block
//     f16 [rows] scale factors; if affine, f16 [rows] minimum factors; with an exponent scale, u8 [rows]
//   header of a format with blocks of 256
//     the factors as above, once; then for each half, vectors whose lanes hold four bytes:
//     symmetric     4 vectors of scales
//     affine        3 vectors: scales 0-3, scales 4-7 and minimums (0, 2, 1, 3) in each byte's low six bits, and
//                   minimums (4, 6, 5, 7) across the three pairs of high bits
//
// That is for Q4_K and wider formats, and those with short blocks. linalg/word_panels.h has the others.
//
// A float panel is [columns][rows]. In bf16, a lane holds half 0 in its low 16 bits and half 1 in its high.
#pragma once

#include <cstddef>
#include <cstdint>

#include "treadle/quant/block_format.h"

namespace treadle::cpu {

class Panels {
 public:
  Panels(DType dtype, int64_t width, int panel_rows);

  int64_t count(int64_t rows) const { return (rows + panel_rows_ - 1) / panel_rows_; }
  /// Of one panel.
  int64_t bytes() const { return row_bytes_ * panel_rows_; }
  /// Null for a float dtype.
  const quant::BlockFormat* format() const { return format_; }

  /// Fills a panel from `rows` plain rows. Those that it lacks repeat the last.
  void pack(const std::byte* source, int rows, std::byte* panel) const;

  /// One row of a packed matrix.
  void decode_row(const std::byte* matrix, int64_t row, float* values) const;

 private:
  DType dtype_;
  const quant::BlockFormat* format_;
  int64_t width_;
  int64_t row_bytes_;
  int panel_rows_;
};

}  // namespace treadle::cpu
