#pragma once

#include <list>
#include <optional>
#include <vector>

#include "treadle/engine/forward_program.h"
#include "treadle/engine/options.h"
#include "treadle/engine/sampling_program.h"

namespace treadle {

/// The work of one step.
struct StepWork {
  std::vector<Chunk> chunks;
  std::vector<int32_t> logit_rows;       // as indices into the chunks' tokens, end to end
  std::vector<const Sampler*> samplers;  // for the first logit rows; the others are not sampled
};

/// Valid until the next step.
struct StepOutput {
  const Tensor& logits;             // f32 [logit rows, vocabulary]
  std::span<const TokenId> tokens;  // for each sampler, what `sample` gave
};

/// How many tokens can be sampled: logits beyond the tokenizer's size are padding.
int64_t sampled_vocabulary(const LoadedModel& model);

/// The engine's tensors: the KV cache, and captured programs for the shapes of recent steps.
class Runner {
 public:
  /// The model and the options must outlive it.
  Runner(const LoadedModel& model, const EngineOptions& options, int64_t pages);

  /// `pass` numbers the step for the trace and the observer.
  StepOutput run(const StepWork& work, int pass);

 private:
  struct Programs {
    ForwardProgram forward;
    std::optional<SamplingProgram> sampling;  // reads the forward program's logits
  };

  Programs& programs_for(const BatchShape& shape);
  SamplingProgram& sampling_for(Programs& programs, const SamplingShape& shape);
  ProgramRun execute(Program& program, int pass, const BatchShape& shape) const;

  const LoadedModel& model_;
  const EngineOptions& options_;
  std::vector<KvPages> cache_;
  Arena arena_;
  std::list<Programs> programs_;  // the most recently used first
  std::vector<TokenId> tokens_;
};

}  // namespace treadle
