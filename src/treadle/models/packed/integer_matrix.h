// Integer weights, scale * (code - zero) for groups of columns, on their way into blocks.
#pragma once

#include <vector>

#include "treadle/models/packed/packed_matrix.h"

namespace treadle {

/// A block format takes columns in runs of this many, each within one group.
inline constexpr int run_columns = 32;

/// A word is 32 bits of fields, the first in its lowest bits.
enum class CodeLayout : uint8_t {
  awq,   // [in, out / 8], and a word holds the outputs 0, 2, 4, 6, 1, 3, 5 and 7
  gptq,  // [in / fields, out]
  rows,  // [out, in / fields]: compressed-tensors' transpose of GPTQ's, as its zeros and scales are too
};

/// The shapes have been checked.
struct IntegerMatrix {
  CodeLayout layout = CodeLayout::gptq;
  int bits = 4;
  int64_t rows = 0;
  Tensor codes;
  Tensor zeros;                  // [groups, out / fields]; undefined where all are the middle code
  uint32_t zero_offset = 0;      // added to each word of them
  TensorEntry scales;            // [groups, out]
  std::vector<int32_t> columns;  // sorted by group
  std::vector<int32_t> groups;   // of each run of those
};

/// The group of each column: for groups of one size, and from a tensor that lists them.
std::vector<int32_t> consecutive_groups(int64_t width, int64_t size);
std::vector<int32_t> read_groups(const TensorEntry& entry, int64_t width, int64_t groups);
/// Sets `columns` and `groups`.
void sort_columns(IntegerMatrix& matrix, const std::vector<int32_t>& group_of);

/// Where it `may_be_symmetric` and every zero is the middle code, this is q4_0 or q8_0. Otherwise it is int4, in which
/// an 8-bit code takes two columns: one for each nibble.
PackedMatrix pack_integers(IntegerMatrix matrix, bool may_be_symmetric);

}  // namespace treadle
