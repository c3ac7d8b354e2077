// The routines for word panels (linalg/word_panels.h), which are compiled apart from the others.
#pragma once

#include "treadle/backends/cpu/linalg/word_panels.h"
#include "treadle/backends/cpu/routines.h"
#include "treadle/backends/cpu/simd/vector.h"
#include "treadle/backends/cpu/training_routines.h"

namespace treadle::cpu::TREADLE_SET {

Multiplier word_multiplier(DType dtype);
/// As TrainingRoutines::expand.
void expand_word_panel(const PackedPanel& panel, int64_t first, int64_t count, float* out);

}  // namespace treadle::cpu::TREADLE_SET
