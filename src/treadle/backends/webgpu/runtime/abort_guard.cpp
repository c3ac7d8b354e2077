#include "treadle/backends/webgpu/runtime/abort_guard.h"

#include <unistd.h>

#include <csetjmp>
#include <csignal>
#include <mutex>

namespace treadle::webgpu {
namespace {

thread_local sigjmp_buf* way_out = nullptr;
struct sigaction earlier;

void on_abort(int signal, siginfo_t* info, void* /*context*/) {
  if (way_out != nullptr && info->si_pid == getpid()) siglongjmp(*way_out, 1);
  sigaction(signal, &earlier, nullptr);
  raise(signal);
}

// The signal stays unblocked in the handler, so no mask needs saving, which would cost each call a system call.
void install() {
  struct sigaction action = {};
  action.sa_sigaction = on_abort;
  action.sa_flags = SA_SIGINFO | SA_NODEFER;
  sigaction(SIGABRT, &action, &earlier);
}

}  // namespace

bool survives(const std::function<void()>& call) noexcept {
  static std::once_flag installed;
  std::call_once(installed, install);
  sigjmp_buf here;
  if (sigsetjmp(here, 0) != 0) {
    way_out = nullptr;
    return false;
  }
  way_out = &here;
  call();
  way_out = nullptr;
  return true;
}

}  // namespace treadle::webgpu
