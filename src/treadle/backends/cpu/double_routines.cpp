#include "treadle/backends/cpu/double_routines.h"

#include <string_view>

#include "treadle/backends/cpu/routines.h"

namespace treadle::cpu {

namespace portable {
extern const DoubleRoutines double_routines;
}
namespace avx2 {
extern const DoubleRoutines double_routines;
}
namespace avx512 {
extern const DoubleRoutines double_routines;
}
namespace neon {
extern const DoubleRoutines double_routines;
}

const DoubleRoutines& double_routines_of(const Routines& routines) {
  [[maybe_unused]] const std::string_view name = routines.name;
#if defined(__x86_64__)
  if (name == "avx2") return avx2::double_routines;
  if (name == "avx512" || name == "amx") return avx512::double_routines;
#elif defined(__aarch64__)
  if (name == "neon") return neon::double_routines;
#endif
  return portable::double_routines;
}

}  // namespace treadle::cpu
