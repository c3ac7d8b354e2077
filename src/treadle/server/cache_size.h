#pragma once

#include <cstdint>

#include "treadle/engine/options.h"
#include "treadle/nn/model.h"

namespace treadle::server {

/// The memory that the KV caches of a server's models share equally.
struct CacheBudget {
  uint64_t bytes = 0;       // 0 takes a part of `free_bytes`
  uint64_t free_bytes = 0;  // on the device, with all weights loaded
  int64_t models = 1;
  bool may_shorten_context = false;  // to what `bytes` can hold, since nobody asked for its length
};

/// Gives one model its share, in the options of its engine.
void size_cache(const CacheBudget& budget, LoadedModel& model, EngineOptions& options);

}  // namespace treadle::server
