#pragma once

#include <array>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "treadle/engine/execution/forward_program.h"
#include "treadle/engine/execution/sampling_program.h"
#include "treadle/engine/options.h"

namespace treadle {

struct RunnerOptions {
  int64_t vocabulary = 0;     // how many tokens can be sampled
  bool feeds_tokens = false;  // whether sequences may have a pending token
  Tensor draft_probabilities;
  Trace* trace = nullptr;
  Observer observer;
};

/// The engine's tensors: the cache, and captured programs for the shapes of recent steps. A step is `forward`, `sample`
/// and `read`, of which only the last waits for the device; the next step's `forward` may come before it.
class Runner {
  struct Sampling {
    SamplingProgram program;
    int64_t runs = 0;
  };

  struct Programs {
    ForwardProgram forward;
    std::list<Sampling> sampling;  // of the forward program's logits; the most recently used first
  };

 public:
  /// One step on its way.
  class Run {
   public:
    /// f32 [logit rows, vocabulary], until the next `forward`.
    const Tensor& logits() const { return programs_->forward.logits(); }
    const Program& program() const { return programs_->forward.program(); }
    /// Whether it was sampled, by programs that are past the first runs, in which a backend still prepares them.
    bool is_warm() const { return is_warm_; }

   private:
    friend class Runner;

    std::shared_ptr<Programs> programs_;
    std::unique_ptr<Readback> output_;
    StepReport report_;
    bool is_warm_ = false;
  };

  /// The model must outlive it.
  Runner(const LoadedModel& model, const Capacity& capacity, RunnerOptions options);

  /// `logit_rows` counts the tokens of the chunks, end to end. `pass` numbers the step for the trace and the observer.
  Run forward(const Plan& plan, const Pools& pools, std::span<const int32_t> logit_rows, int pass);
  void sample(Run& run, const SamplingWork& work);
  /// A token for each row of the work, as `SamplingProgram::tokens_of` gives them.
  std::vector<TokenId> read(Run& run, const SamplingWork& work) const;

  int64_t captures() const { return captures_; }

 private:
  std::shared_ptr<Programs> programs_for(const BatchShape& shape);
  Sampling& sampling_for(Programs& programs, const SamplingShape& shape);
  void note_capture();
  ProgramRun execute(Program& program, int pass, const BatchShape& shape) const;

  const LoadedModel& model_;
  RunnerOptions options_;
  Capacity capacity_;
  DeviceCache cache_;
  ForwardLinks links_;
  Arena arena_;
  std::array<size_t, 2> shared_bytes_ = {};        // of the arena and the logits, after the last capture
  size_t outgrown_bytes_ = 0;                      // of earlier ones, which older programs may still hold
  std::list<std::shared_ptr<Programs>> programs_;  // the most recently used first
  int64_t captures_ = 0;
};

}  // namespace treadle
