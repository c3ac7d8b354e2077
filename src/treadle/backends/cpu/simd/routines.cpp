// Compiled once for each instruction set; see cmake/instruction_sets.cmake.
#include "treadle/backends/cpu/simd/attention.h"
#include "treadle/backends/cpu/simd/products.h"
#include "treadle/backends/cpu/simd/rows.h"

namespace treadle::cpu::TREADLE_SET {

extern constinit const Routines routines{
    .name = set_name,
    .panel_rows = panel_rows,
    .multiplier = multiplier,
    .finish_panel = finish_panel,
    .normalize = normalize,
    .activate = activate,
    .to_f16 = to_f16,
    .attend_f16 = attend<F16Tiles>,
    .attend_q8_0 = attend<Q8Tiles>,
};

}  // namespace treadle::cpu::TREADLE_SET
