// Compiled once for each instruction set; see cmake/instruction_sets.cmake.
#include "treadle/backends/cpu/simd/attention.h"
#include "treadle/backends/cpu/simd/convolution.h"
#include "treadle/backends/cpu/simd/exercises.h"
#include "treadle/backends/cpu/simd/products.h"
#include "treadle/backends/cpu/simd/rows.h"
#include "treadle/backends/cpu/simd/scan.h"

#define TREADLE_QUOTE(name) #name
#define TREADLE_NAME_OF(name) TREADLE_QUOTE(name)

namespace treadle::cpu::TREADLE_SET {

extern constinit const Routines routines{
    .name = TREADLE_NAME_OF(TREADLE_SET),
    .panel_rows = panel_rows,
    .multiplier = multiplier,
    .finish_panel = finish_panel,
    .normalize = normalize,
    .activate = activate,
    .to_f16 = to_f16,
    .attend = attend,
    .convolve = convolve,
    .scan_selective = scan_selective,
    .scan_delta = scan_delta,
    .read_memory = read_memory,
    .exercises = {{"f32", exercise_floats},
                  {"int8", exercise_bytes},
#ifdef TREADLE_AMX
                  {"amx", exercise_tiles}
#endif
    },
};

}  // namespace treadle::cpu::TREADLE_SET
