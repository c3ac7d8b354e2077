#include "treadle/base/thread_pool.h"

#include <pthread.h>

#include <chrono>
#include <exception>
#include <memory>
#include <optional>
#include <set>
#include <system_error>

#include "treadle/base/format.h"
#include "treadle/base/interrupt.h"
#include "treadle/base/system.h"

namespace treadle {
namespace {

/// The threads of every pool. A forked process has none of them, so it forgets them, and `run` starts new ones.
class Rosters {
 public:
  using Roster = std::vector<std::thread>;

  static Rosters& all() {
    static auto* const rosters = new Rosters;  // it outlives every static pool
    return *rosters;
  }

  void add(Roster& roster) {
    const std::scoped_lock lock(mutex_);
    rosters_.insert(&roster);
  }

  void remove(Roster& roster) {
    const std::scoped_lock lock(mutex_);
    rosters_.erase(&roster);
  }

 private:
  Rosters() {
    ::pthread_atfork([] { all().mutex_.lock(); }, [] { all().mutex_.unlock(); }, [] { all().forget(); });
  }

  void forget() {
    for (Roster* roster : rosters_) std::construct_at(roster);  // they can be neither joined nor destroyed
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::set<Roster*> rosters_;
};

thread_local const std::atomic<bool>* job_failed = nullptr;

void check_job() {
  if (*job_failed) throw std::exception();  // nobody sees it, since the first failure is the one that is rethrown
}

/// Sleeps for a fiftieth of what it has waited, so it is late by no more than that.
void wait_interruptibly(const std::atomic<int64_t>& unfinished, const std::atomic<bool>& failed) {
  using namespace std::chrono;
  for (const auto start = steady_clock::now(); unfinished > 0 && !failed; std::this_thread::yield()) {
    check_interrupt();
    const nanoseconds waited = steady_clock::now() - start;
    if (waited > 2ms) std::this_thread::sleep_for(std::min<nanoseconds>(waited / 50, 20ms));
  }
}

}  // namespace

// Waking a sleeper takes tens of microseconds, so spinning pays, unless the spinner keeps a worker off its processor.
ThreadPool::ThreadPool(int workers)
    : workers_(workers), spin_microseconds_(workers <= available_processors() ? 500 : 0) {
  if (workers < 1 || workers > max_workers) {
    fail(ErrorKind::invalid_argument, "The number of threads must be from 1 to {}, not {}.", max_workers, workers);
  }
  if (workers > 1) Rosters::all().add(threads_);
  try {
    for (int worker = 1; worker < workers; ++worker) threads_.emplace_back(&ThreadPool::serve, this, worker);
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorKind::limit, "Cannot start {} threads: {}. Ask for fewer.", workers, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  started_.add(1);
  started_.wake();
  for (std::thread& thread : threads_) thread.join();
  if (workers_ > 1) Rosters::all().remove(threads_);
}

void ThreadPool::serve(int worker) {
  for (uint32_t seen = 0;;) {
    started_.wait(seen + 1, spin_microseconds_);
    seen = started_.value();
    if (stopping_) return;
    uint32_t entered = entered_.load();
    while ((entered & closed) == 0 && !entered_.compare_exchange_weak(entered, entered + 1)) {
    }
    if ((entered & closed) != 0) continue;
    seen = started_.value();  // the job that it entered may be newer than the one that woke it
    (*job_)(worker);
    left_.add(1);
    left_.wake();
  }
}

void ThreadPool::run(const std::function<void(int)>& job) {
  const std::scoped_lock lock(running_);
  for (auto worker = static_cast<int>(threads_.size()) + 1; worker < workers_; ++worker) {
    threads_.emplace_back(&ThreadPool::serve, this, worker);  // only after a fork
  }
  const uint32_t left_before = left_.value();
  job_ = &job;
  entered_ = 0;
  started_.add(1);
  started_.wake();
  job(0);
  left_.wait(left_before + entered_.exchange(closed), spin_microseconds_);
}

void ThreadPool::for_each(int64_t count, const std::function<void(int64_t)>& work) {
  std::atomic<int64_t> next = 0;
  std::atomic<int64_t> unfinished = count;
  std::atomic<bool> failed = false;
  std::exception_ptr error;
  const bool interruptible = is_interruptible();
  run([&](int worker) {
    std::optional<InterruptCheck> follows;  // so that a long item stops with the caller
    if (interruptible && worker > 0) {
      job_failed = &failed;
      follows.emplace(check_job);
    }
    try {
      for (int64_t item = next++; item < count; item = next++) {
        check_interrupt();
        work(item);
        if (interruptible) --unfinished;
      }
      if (interruptible && worker == 0) wait_interruptibly(unfinished, failed);
    } catch (...) {
      next = count;
      if (!failed.exchange(true)) error = std::current_exception();
    }
  });
  if (error) std::rethrow_exception(error);
}

}  // namespace treadle
