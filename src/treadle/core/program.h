// Capture: ops are recorded once, without running, and replayed many times without allocating.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "treadle/core/backend.h"

namespace treadle {

/// Memory for intermediate values, shared by programs that never run at the same time.
struct Arena {
  std::shared_ptr<Buffer> buffer;
};

struct CaptureOptions {
  Arena* arena = nullptr;  // null gives the program its own
  bool fuse = true;
  bool observe = false;  // keeps the tensors that are passed to `observe`
};

struct Observation {
  ScopeName scope;
  Tensor tensor;
};

class Program {
 public:
  /// Records the ops that `body` dispatches on this thread. The tensors that it returns are the outputs; any other
  /// that it makes is overwritten during a run. Whatever varies between runs must be the data of a tensor that was
  /// made outside.
  static Program capture(Backend& backend, const std::function<std::vector<Tensor>()>& body,
                         const CaptureOptions& options = {});

  void run() { executable_->run(); }
  /// Runs, and returns the milliseconds of each of `steps()`.
  std::vector<double> run_timed() { return executable_->run_timed(); }

  /// Each has its own memory, and keeps its values until this program's next run.
  const std::vector<Tensor>& outputs() const { return outputs_; }
  const std::vector<Observation>& observations() const { return observations_; }
  const std::vector<Step>& steps() const { return steps_; }
  size_t arena_bytes() const { return arena_bytes_; }

 private:
  Program() = default;

  std::shared_ptr<Backend> backend_;
  std::vector<Step> steps_;
  std::vector<Tensor> outputs_;
  std::vector<Observation> observations_;
  size_t arena_bytes_ = 0;
  std::unique_ptr<Executable> executable_;
};

/// Names the steps that are captured while it lives. Outside a capture it does nothing.
class Scope {
 public:
  explicit Scope(std::string step, int layer = -1);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

 private:
  ScopeName outer_;
};

/// Offers the current scope's result to a capture that observes, and returns it.
Tensor observe(Tensor tensor);

}  // namespace treadle
