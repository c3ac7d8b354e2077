// How a host, such as Python, stops a long call of the library.
#pragma once

namespace treadle {

/// While it lives, `check_interrupt` on this thread calls `check`, which stops the work by throwing. Null checks
/// nothing.
class InterruptCheck {
 public:
  explicit InterruptCheck(void (*check)());
  InterruptCheck(const InterruptCheck&) = delete;
  InterruptCheck& operator=(const InterruptCheck&) = delete;
  ~InterruptCheck();

 private:
  void (*previous_)();
};

/// A long loop calls this where an exception would do no harm.
void check_interrupt();
/// Whether that call could throw on this thread.
bool is_interruptible();

}  // namespace treadle
