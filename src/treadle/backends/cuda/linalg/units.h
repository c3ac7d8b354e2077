// Between a matrix as files store it and its units. All addresses are on the device.
#pragma once

#include "treadle/backends/cuda/linalg/product.h"

namespace treadle::cuda {

struct MatrixShape {
  DType dtype = DType::f32;
  int64_t rows = 0;
  int64_t width = 0;

  int columns() const { return static_cast<int>(divide_up<int64_t>(width, column_values(unit_shape(dtype).form))); }
  int64_t tile_bytes() const { return int64_t{columns()} * unit_shape(dtype).bytes; }
  int64_t bytes() const { return divide_up<int64_t>(rows, tile_rows) * tile_bytes(); }
};

void pack_units(const MatrixShape& shape, const std::byte* rows, std::byte* units, const Stream& stream);

/// Writes f32 [count, width]. An id outside the matrix is reported with the number of rows.
void gather_rows(const MatrixShape& shape, const std::byte* units, const int32_t* ids, int64_t count, float* out,
                 const Fault& outside, const Stream& stream);

}  // namespace treadle::cuda
