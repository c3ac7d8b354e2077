#pragma once

#include <memory>
#include <span>
#include <vector>

#include "treadle/engine/options.h"
#include "treadle/engine/speculation/controller.h"
#include "treadle/engine/speculation/drafter.h"

namespace treadle {

/// A drafter, and the controller that decides how much it drafts.
class Speculation {
 public:
  Speculation(const LoadedModel& model, const Capacity& capacity, const DraftOptions& options);

  /// Gives drafts to some of the requests that choose a token in a step, and returns those.
  std::vector<DraftOrder> draft(std::span<Generation* const> decoding, bool only_decodes);
  /// Whether it would, going by the tokens that are known.
  bool would_draft(std::span<Generation* const> decoding, bool only_decodes);

  void observe_step(const DecodeTiming& timing);
  void observe_tokens(Generation& generation, const DraftCounts& counts);
  void remove(Generation& generation);

  Tensor probabilities() const { return drafter_ ? drafter_->probabilities() : Tensor(); }

 private:
  std::vector<DraftOrder> order(std::span<Generation* const> decoding, bool only_decodes);

  DraftOptions options_;
  std::unique_ptr<Drafter> drafter_;  // null where speculation is off
  Controller controller_;
  DraftTiming drafting_;  // of the step that has not yet been observed
};

}  // namespace treadle
