#include "treadle/backends/cpu/instruction_sets.h"

#include <algorithm>
#include <array>

#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/backends/cpu/training_routines.h"
#include "treadle/base/format.h"
#include "treadle/base/processor.h"
#include "treadle/base/strings.h"

namespace treadle::cpu {

namespace portable {
extern const Routines routines;
extern const TrainingRoutines training;
}  // namespace portable
namespace avx2 {
extern const Routines routines;
extern const TrainingRoutines training;
}  // namespace avx2
namespace avx512 {
extern const Routines routines;
extern const TrainingRoutines training;
}  // namespace avx512
namespace amx {
extern const Routines routines;
extern const TrainingRoutines training;
}  // namespace amx
namespace neon {
extern const Routines routines;
extern const TrainingRoutines training;
}  // namespace neon

namespace {

/// From the plainest to the best.
std::vector<const Routines*> usable_routines() {
  std::vector<const Routines*> usable{&portable::routines};
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("f16c"))
    return usable;
  usable.push_back(&avx2::routines);
  if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq") ||
      !__builtin_cpu_supports("avx512vl") || !__builtin_cpu_supports("avx512vnni")) {
    return usable;
  }
  usable.push_back(&avx512::routines);
  if (__builtin_cpu_supports("amx-int8") && request_tile_registers()) usable.push_back(&amx::routines);
#elif defined(__aarch64__)
  if (has_arm_dot_product()) usable.push_back(&neon::routines);
#endif
  return usable;
}

}  // namespace

#if defined(__x86_64__)
const bool staggers_prefetch = [] {
  __builtin_cpu_init();
  return __builtin_cpu_is("intel") != 0;
}();
#else
const bool staggers_prefetch = false;
#endif

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const Routines* routines : usable_routines()) names.emplace_back(routines->name);
  return names;
}

const TrainingRoutines& training_routines([[maybe_unused]] const Routines& routines) {
#if defined(__x86_64__)
  if (&routines == &avx2::routines) return avx2::training;
  if (&routines == &avx512::routines) return avx512::training;
  if (&routines == &amx::routines) return amx::training;
#elif defined(__aarch64__)
  if (&routines == &neon::routines) return neon::training;
#endif
  return portable::training;
}

const Routines& choose_routines(std::string_view name) {
  const std::vector<const Routines*> usable = usable_routines();
  if (name.empty()) return *usable.back();
  for (const Routines* routines : usable) {
    if (name == routines->name) return *routines;
  }
  const std::string names = joined(usable, ", ", &Routines::name);
  constexpr std::array<std::string_view, 4> known{"avx2", "avx512", "amx", "neon"};
  if (std::ranges::find(known, name) == known.end()) {
    fail(ErrorKind::invalid_argument, "\"{}\" is no instruction set. Here TREADLE_CPU may be: {}.", name, names);
  }
  fail(ErrorKind::unsupported, "This processor lacks {}. Here TREADLE_CPU may be: {}.", name, names);
}

}  // namespace treadle::cpu
