#include "treadle/base/interrupt.h"

#include <utility>

namespace treadle {
namespace {

thread_local void (*current_check)() = nullptr;

}  // namespace

InterruptCheck::InterruptCheck(void (*check)()) : previous_(std::exchange(current_check, check)) {}

InterruptCheck::~InterruptCheck() { current_check = previous_; }

void check_interrupt() {
  if (current_check != nullptr) current_check();
}

bool is_interruptible() { return current_check != nullptr; }

}  // namespace treadle
