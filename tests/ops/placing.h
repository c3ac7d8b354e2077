// Moves a row's arrays to a backend, and results back.
#pragma once

#include "ops/harness.h"

namespace treadle::testing {

/// Plain tensors stay zeros until `write_inputs`.
Tensors place(const Arrays& arrays, Backend& backend);
void write_inputs(const Arrays& arrays, const Tensors& tensors);
Arrays read(const Tensors& tensors);

}  // namespace treadle::testing
