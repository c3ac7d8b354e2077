#pragma once

#include <span>

#include "treadle/core/program.h"
#include "treadle/engine/execution/device_cache.h"
#include "treadle/engine/execution/step_inputs.h"

namespace treadle {

struct BatchShape {
  int64_t tokens = 0;
  int64_t sequences = 0;
  int64_t logit_rows = 0;

  bool operator==(const BatchShape&) const = default;
};

/// A model's forward pass, captured for one shape of batch, with its inputs.
class ForwardProgram {
 public:
  /// `recent_tokens` (i32 [rows], or undefined) holds the tokens that sequences have pending.
  ForwardProgram(const LoadedModel& model, const DeviceCache& cache, const BatchShape& shape,
                 const Tensor& recent_tokens, const CaptureOptions& options);

  /// Uploads the inputs of the next run. `logit_rows` counts the tokens of the chunks, end to end.
  void load(std::span<const Chunk> chunks, std::span<const int32_t> logit_rows);

  const BatchShape& shape() const { return shape_; }
  Program& program() { return program_; }
  /// f32 [logit rows, vocabulary]
  const Tensor& logits() const { return program_.outputs()[0]; }
  /// i32 [logit rows, 4]: the random counter of the token that follows each. It travels with this program's inputs
  /// because nothing else that sampling reads changes from step to step.
  Tensor counters() const { return inputs_.tensor(counters_); }

 private:
  using Field = StepInputs::Field<int32_t>;

  Program capture(const LoadedModel& model, const DeviceCache& cache, const Tensor& recent_tokens,
                  const CaptureOptions& options);
  void stage(const Chunk& chunk, int64_t first);

  BatchShape shape_;
  StepInputs inputs_;
  Field recent_places_;  // where in `tokens_` each recent token goes
  Field tokens_;         // followed by a place for each recent token that is not needed
  Field positions_;
  Field sequence_starts_;
  Field logit_rows_;
  Field counters_;
  Field adapters_;  // empty for a model without any
  Field write_slots_;
  Field window_write_slots_;
  Field state_sources_;
  Field state_destinations_;
  Program program_;
};

}  // namespace treadle
