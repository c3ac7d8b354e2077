#include "long_call.h"

#include <cxxabi.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "bindings.h"
#include "treadle/base/format.h"
#include "treadle/base/trace.h"

namespace treadle::python {
namespace {

/// Taking the GIL from a busy thread costs 5 ms.
constexpr int check_every_ms = 100;

std::atomic<int> calls_under_way = 0;
std::atomic<unsigned long> main_thread = 0;  // the only one whose signal handlers run
bool forked_amid_work = false;

thread_local PyThreadState* released = nullptr;
thread_local int own_calls = 0;
thread_local double checked_ms = 0;

[[noreturn]] void sleep_for_ever() {
  for (;;) ::pause();
}

/// An interpreter that is exiting ends a thread that asks for the GIL by unwinding it, which a destructor would turn
/// into an abort. Such a thread sleeps instead, as it does by itself from Python 3.14 on.
void take_gil() {
  try {
    PyEval_RestoreThread(std::exchange(released, nullptr));
  } catch (const abi::__forced_unwind&) {
    sleep_for_ever();
  }
}

void check_signals() {
  if (PyThread_get_thread_ident() != main_thread || now_ms() - checked_ms < check_every_ms) return;
  checked_ms = now_ms();
  with_gil([] {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  });
}

void after_fork() {
  forked_amid_work = forked_amid_work || calls_under_way > own_calls;
  main_thread = PyThread_get_thread_ident();
}

/// Static objects must not be destroyed under a daemon thread that still computes.
void exit_at_once(int status, void* /*argument*/) {
  std::fflush(nullptr);
  ::_exit(status);
}

void after_finalizing() {
  if (calls_under_way > 0) ::on_exit(exit_at_once, nullptr);
}

}  // namespace

LongCall::LongCall() : check_(check_signals), releases_(released == nullptr) {
  if (forked_amid_work) {
    fail(ErrorKind::unsupported,
         "This process was forked while another thread was inside Treadle, and so has that work half done. Start "
         "processes with the method \"spawn\", or fork while nothing computes.");
  }
  if (!releases_) return;
  ++own_calls;
  ++calls_under_way;
  released = PyEval_SaveThread();
}

LongCall::~LongCall() {
  if (!releases_) return;
  take_gil();
  --calls_under_way;
  --own_calls;
}

HeldGil::HeldGil() : takes_(released != nullptr) {
  if (takes_) take_gil();
}

HeldGil::~HeldGil() {
  if (!takes_) return;
  // Another thread has begun to exit, so this one is being unwound out of its callback, and has no GIL to release.
  if (Py_IsInitialized() == 0 && PyThread_get_thread_ident() != main_thread) sleep_for_ever();
  released = PyEval_SaveThread();
}

void Lock::lock() {
  const std::thread::id self = std::this_thread::get_id();
  std::unique_lock guard(mutex_);
  if (std::ranges::count(line_, self) > 0) {
    fail(ErrorKind::invalid_argument, "A callback or a signal's handler cannot use the object whose call it is in.");
  }
  line_.push_back(self);
  while (!moved_.wait_for(guard, std::chrono::milliseconds(check_every_ms), [&] { return line_.front() == self; })) {
    guard.unlock();
    try {
      if (Py_IsInitialized() == 0)
        fail(ErrorKind::unsupported, "Python is exiting, and a daemon thread has this object.");
      check_interrupt();
    } catch (...) {
      guard.lock();
      std::erase(line_, self);
      moved_.notify_all();
      throw;
    }
    guard.lock();
  }
}

void Lock::unlock() {
  const std::scoped_lock guard(mutex_);
  line_.pop_front();
  moved_.notify_all();
}

void bind_long_call(nb::module_& /*module*/) {
  main_thread = nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  ::pthread_atfork(nullptr, nullptr, after_fork);
  Py_AtExit(after_finalizing);
}

}  // namespace treadle::python
