#pragma once

#include <cstdint>
#include <optional>

#include "treadle/train/history.h"

namespace treadle::cli {

/// Shows a run on standard error: as a line that is redrawn where it can be, and otherwise as a line every few seconds.
class TrainingDisplay {
 public:
  explicit TrainingDisplay(int64_t steps) : steps_(steps) {}

  void show(const train::History& history);
  static void show(const train::HeldOutLoss& held_out);

 private:
  int64_t steps_;
  std::optional<double> shown_ms_;
};

}  // namespace treadle::cli
