// The start of a NumPy file: magic | version | header length | a Python dictionary, padded so that the values begin at
// a multiple of 64.
#pragma once

#include <string>
#include <string_view>

#include "treadle/core/tensor.h"

namespace treadle {

struct NpyHeader {
  TensorSpec spec;
  bool big_endian = false;
  bool fortran_order = false;  // the first dimension is the fastest
  size_t size = 0;             // bytes before the values
};

// Errors begin with `source`.

/// Of versions 1 to 3. It checks that `file` holds exactly the values that the header describes.
NpyHeader parse_npy_header(std::string_view file, std::string_view source);
/// Of version 1, for little-endian, row-major values.
std::string format_npy_header(const TensorSpec& spec, std::string_view source);

}  // namespace treadle
