// Calls that run without the GIL.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "treadle/base/interrupt.h"

namespace treadle::python {

/// While it lives, the GIL is released, and `check_interrupt` throws what a signal's handler raises. They may nest.
/// Whatever may use a thread pool or wait for a lock belongs in one, since the holder takes the GIL to look for
/// signals.
class LongCall {
 public:
  LongCall();
  LongCall(const LongCall&) = delete;
  LongCall& operator=(const LongCall&) = delete;
  ~LongCall();

 private:
  InterruptCheck check_;
  bool releases_;
};

/// Holds the GIL again, on the thread of a long call.
class HeldGil {
 public:
  HeldGil();
  HeldGil(const HeldGil&) = delete;
  HeldGil& operator=(const HeldGil&) = delete;
  ~HeldGil();

 private:
  bool takes_;
};

template <class Work>
decltype(auto) long_call(Work&& work) {
  const LongCall call;
  return work();
}

template <class Work>
decltype(auto) with_gil(Work&& work) {
  const HeldGil gil;
  return work();
}

/// A mutex for use inside a long call. Threads get it in turn, Ctrl-C ends a wait, and a callback that asks for it
/// again gets an error.
class Lock {
 public:
  void lock();
  void unlock();

 private:
  std::mutex mutex_;
  std::condition_variable moved_;
  std::deque<std::thread::id> line_;  // the first one holds it
};

}  // namespace treadle::python
