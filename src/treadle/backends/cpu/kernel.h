// How a CPU kernel is written: a factory that splits a node into phases, and each phase into independent tasks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "treadle/core/backend.h"

namespace treadle::cpu {

struct Routines;

struct Range {
  int64_t begin = 0;
  int64_t end = 0;
};

/// One of a phase's `count` tasks. Any worker may take any task, so a result must not depend on how they are cut.
struct Task {
  int index = 0;
  int count = 1;

  /// This task's part of `items`.
  Range share(int64_t items) const { return {items * index / count, items * (index + 1) / count}; }
};

/// Runs of memory, roughly in the order of their use.
using Reads = std::vector<std::span<const std::byte>>;

struct Phase {
  int tasks = 1;
  std::function<void(Task)> work;           // may throw; never forks or waits
  std::function<void(Task, Reads&)> reads;  // optional
};

class Kernel final : public treadle::Kernel {
 public:
  Kernel(const Routines& routines, int workers) : routines_(routines), workers_(workers) {}

  /// The vector code of the backend's instruction set.
  const Routines& routines() const { return routines_; }
  int workers() const { return workers_; }

  /// Adds a phase, which starts when the one before has ended. Tensors have no memory until it runs, so `work` keeps
  /// copies of them, not pointers.
  void add_phase(int tasks, std::function<void(Task)> work) { phases_.push_back({tasks, std::move(work)}); }

  /// Adds a phase over `items`, each of which takes about `cost` simple operations.
  void add_loop(int64_t items, int64_t cost, std::function<void(Range)> work);

  /// Says which weights the last phase streams from memory, so that a waiting worker can fetch them early. `reads`
  /// appends those of one task. It is called before any phase runs.
  void announce_reads(std::function<void(Task, Reads&)> reads) { phases_.back().reads = std::move(reads); }

  /// How many tasks `items` of that cost are worth.
  int tasks_for(int64_t items, int64_t cost) const;

  /// Scratch memory for the phases of `node`.
  Tensor add_workspace(const Node& node, int64_t bytes);

  const std::vector<Phase>& phases() const { return phases_; }

 private:
  const Routines& routines_;
  int workers_;
  std::vector<Phase> phases_;
};

/// Adds the phases that compute `node` and returns true, or declines its dtypes, strides or layouts.
using KernelFactory = bool (*)(const Node& node, Kernel& kernel);

/// Factories for one op are tried from the newest to the oldest.
void register_kernel(std::string_view op, KernelFactory factory);

/// The first element of a tensor, or null for an undefined one. Only valid while a phase runs.
template <class T>
T* data(const Tensor& tensor) {
  return tensor.defined() ? reinterpret_cast<T*>(tensor.host_data()) : nullptr;
}

/// Whether a tensor is absent, or plain and contiguous.
inline bool is_dense(const Tensor& tensor) {
  return !tensor.defined() || (tensor.layout() == Layout::plain && tensor.is_contiguous());
}

}  // namespace treadle::cpu
