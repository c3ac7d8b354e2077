#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "treadle/base/counter.h"

namespace treadle {

class ThreadPool {
 public:
  static constexpr int max_workers = 1024;

  /// The caller of `run` is one of the workers.
  explicit ThreadPool(int workers);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int workers() const { return workers_; }
  /// How long a worker should spin before it sleeps.
  int spin_microseconds() const { return spin_microseconds_; }

  /// Calls `job(0)` here, and `job(i)` on each other worker that wakes before that call returns. So a job shares its
  /// work out as workers arrive, and one that the system does not schedule holds nobody up. A job must not throw, and
  /// must do no harm if a worker calls it again. It cannot use this pool itself.
  void run(const std::function<void(int worker)>& job);

  /// Calls `work(i)` for each i below `count`, in any order. The first exception ends it and is rethrown.
  void for_each(int64_t count, const std::function<void(int64_t)>& work);

 private:
  void serve(int worker);
  void stop();

  static constexpr uint32_t closed = 1U << 31;

  int workers_;
  int spin_microseconds_;
  std::mutex running_;
  const std::function<void(int)>* job_ = nullptr;
  std::atomic<bool> stopping_ = false;
  std::atomic<uint32_t> entered_ = closed;  // how many workers took the present job, and whether more may
  Counter started_;                         // jobs
  Counter left_;                            // workers, over all jobs
  std::vector<std::thread> threads_;
};

}  // namespace treadle
