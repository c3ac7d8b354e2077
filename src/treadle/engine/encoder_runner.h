#pragma once

#include <span>
#include <vector>

#include "treadle/engine/execution/runner.h"
#include "treadle/text/tokenizer.h"

namespace treadle {

/// Takes an encoder's texts through the engine's programs. It stands in for the scheduler, since a text is computed
/// whole, in one step, and leaves nothing to keep or to sample.
class EncoderRunner {
 public:
  explicit EncoderRunner(LoadedModel model);
  EncoderRunner(const EncoderRunner&) = delete;
  EncoderRunner& operator=(const EncoderRunner&) = delete;

  const LoadedModel& model() const { return model_; }

  /// How many of the texts, from the first, make one step. Each must fit the context, so that is at least one.
  size_t step_size(std::span<const Segments> texts) const;
  /// The model's output for each text of one step: a row for each of its tokens or, with a head, one row.
  std::vector<std::vector<float>> run(std::span<const Segments> texts);

 private:
  LoadedModel model_;
  Capacity capacity_;
  Runner runner_;
};

}  // namespace treadle
