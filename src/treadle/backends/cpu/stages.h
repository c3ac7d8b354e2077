#pragma once

#include <span>
#include <utility>
#include <vector>

#include "treadle/backends/cpu/kernel.h"

namespace treadle::cpu {

/// Phases whose tasks may all run at once.
struct Stage {
  std::vector<const Phase*> phases;
  int tasks = 0;    // of all its phases
  size_t step = 0;  // the last one that has a phase here

  /// The tasks that a worker takes first.
  Range share(int worker, int workers) const;
  /// The phase of one of its tasks, and the task as that phase counts it.
  std::pair<const Phase*, Task> find(int task) const;
};

/// With `overlap`, a step joins the stage before it unless one of them writes memory that the other touches.
std::vector<Stage> plan_stages(std::span<const Step> steps, bool overlap);

}  // namespace treadle::cpu
