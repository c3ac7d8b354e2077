#pragma once

#include <span>

#include "treadle/core/program.h"
#include "treadle/engine/execution/device_cache.h"
#include "treadle/engine/execution/step_inputs.h"
#include "treadle/engine/scheduling/buckets.h"

namespace treadle {

/// What the forward programs of one runner share.
struct ForwardLinks {
  Tensor recent_tokens;  // i32 [rows], or undefined: the tokens that sequences have pending
  Arena logits;
};

/// A model's forward pass, captured for one shape of batch, with its inputs.
class ForwardProgram {
 public:
  ForwardProgram(const LoadedModel& model, const DeviceCache& cache, const BatchShape& shape, ForwardLinks& links,
                 const CaptureOptions& options);

  /// Uploads the inputs of the next run. `logit_rows` counts the tokens of the chunks, end to end.
  void load(std::span<const Chunk> chunks, const Padding& padding, std::span<const int32_t> logit_rows);

  const BatchShape& shape() const { return shape_; }
  Program& program() { return program_; }
  /// Whether it has memory of its own for every token: for observed layers, or on a second device.
  bool is_heavy() const { return is_heavy_; }
  /// f32 [logit rows, vocabulary], until any forward program runs.
  const Tensor& logits() const { return program_.outputs()[0]; }
  /// i32 [logit rows, 4]: the random counter of the token that follows each. It travels with this program's inputs
  /// because nothing else that sampling reads changes from step to step.
  Tensor counters() const { return inputs_.tensor(counters_); }

 private:
  using Field = StepInputs::Field<int32_t>;

  Program capture(const LoadedModel& model, const DeviceCache& cache, ForwardLinks& links,
                  const CaptureOptions& options);
  void stage(const Chunk& chunk, int64_t first);
  void stage_padding(const Padding& padding, int64_t first, int64_t length);

  BatchShape shape_;
  StepInputs inputs_;
  Field recent_places_;  // where in `tokens_` each recent token goes
  Field tokens_;         // followed by a place for each recent token that is not needed
  Field positions_;
  Field sequence_starts_;
  Field logit_rows_;
  Field counters_;
  Field adapters_;  // empty for a model without any
  Field types_;     // empty but for an encoder
  Field write_slots_;
  Field window_write_slots_;
  Field state_sources_;
  Field state_destinations_;
  Program program_;
  bool is_heavy_;
};

}  // namespace treadle
