#include "treadle/ml/wide.h"

#include "treadle/base/system.h"

namespace treadle::ml::wide {

bool has_avx2() {
#if defined(__x86_64__)
  static const bool allowed =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && environment("TREADLE_CPU") != "portable";
  return allowed;
#else
  return false;
#endif
}

}  // namespace treadle::ml::wide
