// Compiled once for each instruction set; see cmake/instruction_sets.cmake.
#include "treadle/backends/cpu/simd/expand.h"
#include "treadle/backends/cpu/simd/row_gradients.h"
#include "treadle/backends/cpu/simd/scores.h"
#include "treadle/backends/cpu/simd/strips.h"

namespace treadle::cpu::TREADLE_SET {

extern constinit const TrainingRoutines training{
    .multiply = multiply_strips,
    .pack = pack_strips,
    .expand = expand_panel,
    .weigh_scores = weigh_scores,
    .differentiate_scores = differentiate_scores,
    .differentiate_norm = differentiate_norm,
    .differentiate_activation = differentiate_activation,
    .cross_entropy = cross_entropy,
};

}  // namespace treadle::cpu::TREADLE_SET
