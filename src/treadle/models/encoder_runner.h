#pragma once

#include <span>
#include <vector>

#include "treadle/core/program.h"
#include "treadle/nn/model.h"
#include "treadle/text/tokenizer.h"

namespace treadle {

/// Runs an encoder on texts packed end to end, without padding.
class EncoderRunner {
 public:
  explicit EncoderRunner(LoadedModel model);

  const LoadedModel& model() const { return model_; }

  /// How many of the texts, from the first, make one step. Each must fit the context, so that is at least one.
  size_t step_size(std::span<const Segments> texts) const;
  /// The model's output for one step: a row for each token, or with a head for each text.
  std::vector<float> run(std::span<const Segments> texts);

 private:
  LoadedModel model_;
  size_t most_tokens_;
  size_t most_pages_;
  KvPages cache_;
  Arena arena_;
};

}  // namespace treadle
