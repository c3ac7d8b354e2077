#pragma once

#include <span>

#include "treadle/core/program.h"
#include "treadle/engine/sampler.h"
#include "treadle/engine/step_input.h"

namespace treadle {

struct SamplingShape {
  int64_t rows = 0;
  int64_t entries = 0;  // room in each row for a sampler's entries; 0 leaves the logits as they are

  static SamplingShape of(std::span<const Sampler* const> samplers);
  bool operator==(const SamplingShape&) const = default;
};

/// The captured chain from logits to tokens, with its inputs.
class SamplingProgram {
 public:
  /// `logits` is f32 [shape.rows, tokens that can be sampled].
  SamplingProgram(const Tensor& logits, const SamplingShape& shape, Arena& arena);

  /// Sets the inputs of the next run, from one sampler for each row.
  void load(std::span<const Sampler* const> samplers);

  const SamplingShape& shape() const { return shape_; }
  /// Its output is that of `sample`.
  Program& program() { return program_; }

 private:
  Tensor choose(const Tensor& logits) const;
  void stage_settings(int64_t row, const Sampler& sampler);
  void stage_entries(int64_t row, const Sampler& sampler);

  SamplingShape shape_;
  StepInput<float> temperature_;
  StepInput<int32_t> top_k_;
  StepInput<float> top_p_;
  StepInput<float> min_p_;
  StepInput<int32_t> keys_;
  StepInput<int32_t> counters_;
  StepInput<int32_t> ids_;
  StepInput<float> biases_;
  StepInput<int32_t> prompt_counts_;
  StepInput<int32_t> output_counts_;
  StepInput<float> penalties_;
  Program program_;
};

}  // namespace treadle
