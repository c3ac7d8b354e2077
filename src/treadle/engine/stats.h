#pragma once

#include <cstdint>

#include "treadle/engine/request.h"

namespace treadle {

/// The pages or the state slots of one pool. Those that are neither used nor cached are free.
struct PoolStats {
  int64_t capacity = 0;
  int64_t used = 0;    // by running requests
  int64_t cached = 0;  // kept for later prompts alone, and given up when needed
};

struct EngineStats {
  int64_t capacity_tokens = 0;
  int64_t capacity_sequences = 0;
  uint64_t capacity_bytes = 0;

  int64_t running = 0;
  int64_t waiting = 0;
  PoolStats pages;
  PoolStats window_pages;
  PoolStats state_slots;

  // Totals since the engine was made.
  int64_t steps = 0;
  int64_t captures = 0;       // of programs
  int64_t prompt_tokens = 0;  // of the requests that have started
  int64_t cached_tokens = 0;  // the part of those that was not computed
  int64_t generated_tokens = 0;
  int64_t preemptions = 0;
  DraftCounts draft;
};

}  // namespace treadle
