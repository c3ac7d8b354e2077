#include "treadle/ml/routines.h"

#include "treadle/backends/cpu/instruction_sets.h"
#include "treadle/base/system.h"

namespace treadle::cpu {

namespace portable {
extern const ml::Routines estimator_routines;
}
namespace avx2 {
extern const ml::Routines estimator_routines;
}
namespace avx512 {
extern const ml::Routines estimator_routines;
}
namespace neon {
extern const ml::Routines estimator_routines;
}

}  // namespace treadle::cpu

namespace treadle::ml {

const Routines& routines() {
  static const Routines* const chosen = [] {
    [[maybe_unused]] const std::string_view name = cpu::choose_routines(environment("TREADLE_CPU").value_or("")).name;
#if defined(__x86_64__)
    if (name == "avx2") return &cpu::avx2::estimator_routines;
    if (name == "avx512" || name == "amx") return &cpu::avx512::estimator_routines;
#elif defined(__aarch64__)
    if (name == "neon") return &cpu::neon::estimator_routines;
#endif
    return &cpu::portable::estimator_routines;
  }();
  return *chosen;
}

}  // namespace treadle::ml
