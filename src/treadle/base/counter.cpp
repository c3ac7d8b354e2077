#include "treadle/base/counter.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "treadle/base/trace.h"

namespace treadle {
namespace {

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

void Counter::wake() {
  if (sleepers_.load() > 0) ::syscall(SYS_futex, &value_, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

void Counter::wait(uint32_t target, int spin_microseconds) {
  if (reached(target)) return;
  const double deadline = now_ms() + spin_microseconds / 1000.0;
  do {
    for (int i = 0; i < 32; ++i) {
      if (reached(target)) return;
      relax();
    }
  } while (now_ms() < deadline);

  ++sleepers_;
  for (uint32_t seen = value_.load(); static_cast<int32_t>(seen - target) < 0; seen = value_.load()) {
    ::syscall(SYS_futex, &value_, FUTEX_WAIT_PRIVATE, seen, nullptr, nullptr, 0);
  }
  --sleepers_;
}

}  // namespace treadle
