#include "treadle/backends/cpu/executor.h"

#include <algorithm>
#include <atomic>
#include <climits>
#include <exception>
#include <optional>
#include <utility>

#include "treadle/backends/cpu/read_ahead.h"
#include "treadle/backends/cpu/stages.h"
#include "treadle/base/processor.h"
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

/// One way through the steps.
struct Plan {
  Plan(std::span<const Step> steps, bool overlap, const ThreadPool& pool) : stages(plan_stages(steps, overlap)) {
    // An eager op would not earn the planning back, a lone worker never waits, and one that may not spin should give
    // its processor up.
    if (steps.size() == 1 || pool.workers() == 1 || pool.spin_microseconds() == 0) return;
    for (int worker = 0; worker < pool.workers(); ++worker)
      read_aheads.emplace_back(stages, worker, pool.workers(), second_cache_bytes() / 4);
  }

  std::vector<Stage> stages;
  std::vector<ReadAhead> read_aheads;  // for each worker, or none
};

// A stage ends when its tasks are done, not when every worker has arrived: a worker that loses its processor between
// two tasks delays nobody.
class Executor final : public Executable {
 public:
  Executor(std::span<const Step> steps, ThreadPool& pool)
      : steps_(steps), pool_(pool), plan_(steps, true, pool), cursors_(pool.workers()) {}

  void run() override { execute(plan_, nullptr); }

  std::vector<double> run_timed() override {
    if (!timed_plan_) timed_plan_.emplace(steps_, false, pool_);
    std::vector<double> ends(timed_plan_->stages.size());
    double previous = now_ms();
    execute(*timed_plan_, ends.data());
    std::vector<double> durations(steps_.size());
    for (size_t i = 0; i < ends.size(); ++i) {
      const double end = std::max(previous, ends[i]);  // whoever ends a stage reads the clock after the next has begun
      durations[timed_plan_->stages[i].step] += end - std::exchange(previous, end);
    }
    return durations;
  }

 private:
  void execute(Plan& plan, double* ends) {
    for (Cursor& cursor : cursors_) cursor.reset();
    walking_ = &plan;
    ends_ = ends;
    done_before_ = done_.value();
    if (std::ranges::all_of(plan.stages, [](const Stage& stage) { return stage.tasks == 1; })) {
      walk(0);
    } else {
      pool_.run([this](int worker) { walk(worker); });
    }
    if (failed_.exchange(false)) std::rethrow_exception(std::exchange(error_, nullptr));
  }

  void walk(int worker) {
    // Looking for others' tasks takes their cursors from their caches, and a stage of one task runs fastest where it
    // ran last time. So a worker reads a little ahead before it helps.
    constexpr int patience = 16;
    const int workers = pool_.workers();
    ReadAhead* ahead = walking_->read_aheads.empty() ? nullptr : &walking_->read_aheads[worker];
    if (ahead != nullptr) ahead->rewind();
    uint32_t target = done_before_;
    for (size_t index = 0; index < walking_->stages.size(); ++index) {
      target += walking_->stages[index].tasks;
      for (int step = 0; step < workers && !done_.reached(target); ++step) {
        run_share(index, (worker + step) % workers, target);
        if (step == 0) read_ahead(ahead, index, target, patience);
      }
      read_ahead(ahead, index, target, INT_MAX);
      done_.wait(target, pool_.spin_microseconds());
    }
  }

  /// Asks the second cache for up to so many pieces, until the stage ends.
  void read_ahead(ReadAhead* ahead, size_t index, uint32_t target, int pieces) const {
    for (; ahead != nullptr && pieces > 0 && !done_.reached(target); --pieces) {
      const std::span<const std::byte> piece = ahead->next(index);
      if (piece.empty()) return;
      for (size_t at = 0; at < piece.size(); at += 64) __builtin_prefetch(&piece[at], 0, 2);
    }
  }

  /// Runs what is left of `owner`'s share of a stage, which ends when `target` tasks are done.
  void run_share(size_t index, int owner, uint32_t target) {
    const Stage& stage = walking_->stages[index];
    const auto [begin, end] = stage.share(owner, pool_.workers());
    int count = 0;
    for (; begin < end; ++count) {
      const std::optional<int> task = cursors_[owner].claim(index, static_cast<int>(end - begin));
      if (!task) break;
      run_task(stage, static_cast<int>(begin) + *task);
    }
    if (count == 0 || done_.add(count) != target) return;
    if (ends_ != nullptr) ends_[index] = now_ms();
    done_.wake();
  }

  void run_task(const Stage& stage, int index) {
    if (failed_.load(std::memory_order_relaxed)) return;
    const auto [phase, task] = stage.find(index);
    try {
      phase->work(task);
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  std::span<const Step> steps_;
  ThreadPool& pool_;
  Plan plan_;
  std::optional<Plan> timed_plan_;  // in which no two steps share a stage
  std::vector<Cursor> cursors_;

  Plan* walking_ = nullptr;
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
