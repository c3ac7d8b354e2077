#pragma once

#include <span>
#include <vector>

#include "treadle/core/program.h"
#include "treadle/engine/scheduler.h"
#include "treadle/engine/step_input.h"
#include "treadle/nn/model.h"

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
  ForwardProgram(const LoadedModel& model, std::span<const KvPages> cache, const BatchShape& shape,
                 const CaptureOptions& options);

  /// Sets the inputs of the next run. `logit_rows` counts the tokens of the chunks, end to end.
  void load(std::span<const Chunk> chunks, std::span<const int32_t> logit_rows);

  const BatchShape& shape() const { return shape_; }
  Program& program() { return program_; }
  /// f32 [logit rows, vocabulary]
  const Tensor& logits() const { return program_.outputs()[0]; }

 private:
  Batch batch(std::span<const KvPages> cache) const;
  void load_pages(int64_t row, const std::vector<PageId>& pages);

  BatchShape shape_;
  StepInput<int32_t> tokens_;
  StepInput<int32_t> positions_;
  StepInput<int32_t> write_slots_;
  StepInput<int32_t> sequence_starts_;
  StepInput<int32_t> logit_rows_;
  Tensor page_table_;
  std::vector<std::vector<PageId>> loaded_pages_;  // what each row of the table holds before its zeros
  Program program_;
};

}  // namespace treadle
