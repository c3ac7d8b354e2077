#include "treadle/backends/cpu/executor.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <optional>
#include <utility>

#include "treadle/backends/cpu/stages.h"
#include "treadle/base/trace.h"

namespace treadle::cpu {
namespace {

/// Hands out one worker's share of each stage, to that worker or to another that has run out of its own.
class alignas(128) Cursor {
 public:
  /// The next of the share's `count` tasks, if any is left.
  std::optional<int> claim(uint64_t stage, int count) {
    const uint64_t first = stage << 32;
    uint64_t seen = next_.load(std::memory_order_relaxed);
    while (true) {
      const uint64_t next = std::max(seen, first);
      if (next - first >= static_cast<uint64_t>(count)) return std::nullopt;
      if (next_.compare_exchange_weak(seen, next + 1, std::memory_order_relaxed)) return static_cast<int>(next - first);
    }
  }

  void reset() { next_.store(0, std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> next_ = 0;  // the stage, above the task within the share
};

// A stage ends when its tasks are done, not when every worker has arrived: a worker that loses its processor between
// two tasks delays nobody.
class Executor final : public Executable {
 public:
  Executor(std::span<const Step> steps, ThreadPool& pool)
      : steps_(steps), pool_(pool), stages_(plan_stages(steps, true)), cursors_(pool.workers()) {}

  void run() override { execute(stages_, nullptr); }

  std::vector<double> run_timed() override {
    if (timed_stages_.empty()) timed_stages_ = plan_stages(steps_, false);
    std::vector<double> ends(timed_stages_.size());
    double previous = now_ms();
    execute(timed_stages_, ends.data());
    std::vector<double> durations(steps_.size());
    for (size_t i = 0; i < ends.size(); ++i) {
      const double end = std::max(previous, ends[i]);  // whoever ends a stage reads the clock after the next has begun
      durations[timed_stages_[i].step] += end - std::exchange(previous, end);
    }
    return durations;
  }

 private:
  void execute(const std::vector<Stage>& stages, double* ends) {
    for (Cursor& cursor : cursors_) cursor.reset();
    walking_ = &stages;
    ends_ = ends;
    done_before_ = done_.value();
    if (std::ranges::all_of(stages, [](const Stage& stage) { return stage.tasks == 1; })) {
      walk(0);
    } else {
      pool_.run([this](int worker) { walk(worker); });
    }
    if (failed_.exchange(false)) std::rethrow_exception(std::exchange(error_, nullptr));
  }

  void walk(int worker) {
    const int workers = pool_.workers();
    uint32_t target = done_before_;
    for (size_t index = 0; index < walking_->size(); ++index) {
      target += (*walking_)[index].tasks;
      for (int step = 0; step < workers && !done_.reached(target); ++step) {
        const int count = run_share(index, (worker + step) % workers);
        if (count == 0 || done_.add(count) != target) continue;
        if (ends_ != nullptr) ends_[index] = now_ms();
        done_.wake();
      }
      done_.wait(target, pool_.spin_microseconds());
    }
  }

  /// Runs what is left of `owner`'s share of a stage, and returns how many tasks that was.
  int run_share(size_t index, int owner) {
    const Stage& stage = (*walking_)[index];
    const int workers = pool_.workers();
    const int begin = (stage.tasks * owner + workers - 1) / workers;  // rounded up, so that worker 0 has the first
    const int end = (stage.tasks * (owner + 1) + workers - 1) / workers;
    int count = 0;
    for (; begin < end; ++count) {
      const std::optional<int> task = cursors_[owner].claim(index, end - begin);
      if (!task) break;
      run_task(stage, begin + *task);
    }
    return count;
  }

  void run_task(const Stage& stage, int task) {
    if (failed_.load(std::memory_order_relaxed)) return;
    auto phase = stage.phases.begin();
    for (; task >= (*phase)->tasks; ++phase) task -= (*phase)->tasks;
    try {
      (*phase)->work({task, (*phase)->tasks});
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  std::span<const Step> steps_;
  ThreadPool& pool_;
  std::vector<Stage> stages_;
  std::vector<Stage> timed_stages_;  // no two steps share one
  std::vector<Cursor> cursors_;

  const std::vector<Stage>* walking_ = nullptr;
  double* ends_ = nullptr;
  uint32_t done_before_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
  Counter done_;  // tasks, over all runs
};

}  // namespace

std::unique_ptr<Executable> make_executor(std::span<const Step> steps, ThreadPool& pool) {
  return std::make_unique<Executor>(steps, pool);
}

}  // namespace treadle::cpu
