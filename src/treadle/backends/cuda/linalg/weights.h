#pragma once

#include "treadle/backends/cuda/kernel.h"
#include "treadle/backends/cuda/linalg/units.h"

namespace treadle::cuda {

inline MatrixShape matrix_shape(const Tensor& weight) { return {weight.dtype(), weight.size(0), weight.size(1)}; }

/// A matrix or a table in units, from contiguous host data.
Tensor load_matrix(Device& device, const Tensor& source, const WeightOptions& options);

/// Whether `units_of` takes this weight.
bool has_units(const Tensor& weight);

/// The weight itself, if it was loaded as a matrix. A plain one may change between runs, so each run packs it.
Tensor units_of(const Tensor& weight, Kernel& kernel);

}  // namespace treadle::cuda
