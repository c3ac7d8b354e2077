// The routines for int4, nf4 and fp8, which are compiled apart from those of the other formats.
#pragma once

#include "treadle/backends/cpu/routines.h"
#include "treadle/backends/cpu/simd/vector.h"
#include "treadle/backends/cpu/training_routines.h"

namespace treadle::cpu::TREADLE_SET {

/// Its members are null for any other dtype.
Multiplier checkpoint_multiplier(DType dtype);

void expand_checkpoint_panel(const PackedPanel& panel, int64_t first, int64_t count, float* out);

}  // namespace treadle::cpu::TREADLE_SET
