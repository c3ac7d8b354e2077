// The server's threads, apart from the listener's.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "treadle/server/catalog.h"

namespace treadle::server {

/// Threads that read requests: JSON, templates, tokens and schemas can take a while, and neither the sockets nor the
/// engines should wait for them.
class Workers {
 public:
  explicit Workers(int count);

  /// `work` must not throw. What has not begun when the workers end is dropped.
  void submit(std::function<void()> work);

 private:
  void serve(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::deque<std::function<void()>> queue_;
  std::vector<std::jthread> threads_;
};

/// One request's business with a model. It is advanced and destroyed on the compute thread.
class Job {
 public:
  virtual ~Job() = default;

  /// Called between the engines' steps until it returns false. It must not throw or wait.
  virtual bool advance() = 0;
};

/// Steps every engine in turn, since they share a device. It knows nothing of HTTP, and sleeps while there is no job.
class ComputeThread {
 public:
  explicit ComputeThread(Catalog& catalog);

  void submit(std::unique_ptr<Job> job);

 private:
  void serve(const std::stop_token& stop);
  /// Returns whether any engine had work.
  bool step_engines();

  Catalog& catalog_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::vector<std::unique_ptr<Job>> inbox_;
  std::jthread thread_;
};

}  // namespace treadle::server
