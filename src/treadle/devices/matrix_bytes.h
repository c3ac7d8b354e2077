#pragma once

#include "treadle/core/backend.h"

namespace treadle {

/// The memory that `load_weight` takes for a matrix or a table. WebGPU widens the codes of some formats.
int64_t matrix_bytes(const Backend& backend, DType dtype, const Shape& shape);

}  // namespace treadle
