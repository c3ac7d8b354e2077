#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "treadle/engine/speculation/step_cost.h"

namespace treadle {

/// A step in which every sequence decoded.
struct DecodeTiming {
  int64_t sequences = 0;
  int64_t tokens = 0;  // with the drafts
  double duration_ms = 0;
  bool is_typical = true;  // false where it did work that will not recur, such as a capture
};

/// The drafting that went before it.
struct DraftTiming {
  int64_t depth = 0;  // the longest draft that was ordered
  double duration_ms = 0;
  bool is_typical = true;
};

/// Chooses the draft lengths that give a step the most expected tokens for its time. It knows no clock and no tensor.
class Controller {
 public:
  /// For each sequence of a step, what its drafter offers; for each a length, which may be 0.
  std::vector<int64_t> choose(std::span<const std::vector<double>> rates) const;
  /// The step's duration includes the drafting's.
  void observe(const DecodeTiming& step, const DraftTiming& drafting);

 private:
  bool should_probe() const;
  bool should_rest() const;

  StepCost cost_;
  double draft_cost_ = 0;  // of each token of depth, against a step without drafts
  int64_t draft_timings_ = 0;
  int64_t steps_between_rests_ = 1;
  int64_t drafting_steps_ = 0;  // in a row
  int64_t plain_steps_ = 0;
  double debt_ms_ = 0;  // what the last draft cost, less what plain steps have since set aside for a probe
};

}  // namespace treadle
