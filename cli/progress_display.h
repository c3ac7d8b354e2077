#pragma once

#include <cstdint>
#include <string>

#include "treadle/base/progress.h"

namespace treadle::cli {

/// Shows downloads on standard error: as a bar where it can be redrawn, and otherwise as a line for each quarter.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(bool can_redraw) : can_redraw_(can_redraw) {}

  void operator()(const Progress& progress);

 private:
  bool can_redraw_;
  std::string label_;
  uint64_t first_done_ = 0;  // a resumed download does not start at 0
  double first_ms_ = 0;
  double drawn_ms_ = 0;
  int noted_quarter_ = 0;
};

}  // namespace treadle::cli
