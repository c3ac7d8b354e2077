#include "treadle/server/cache_size.h"

#include <algorithm>

#include "treadle/ops/cache/write_cache.h"

namespace treadle::server {

void size_cache(const CacheBudget& budget, LoadedModel& model, EngineOptions& options) {
  const uint64_t page = std::max<uint64_t>(cache_bytes(model.model->cache_specs(), model.kv_type, page_tokens), 1);
  const uint64_t states = 16 * state_bytes(model.model->state_specs());  // a sequence, its checkpoints and its drafts
  const auto context_pages = static_cast<uint64_t>((model.context + page_tokens - 1) / page_tokens);
  if (budget.bytes == 0) {
    // Cached prefixes fill whatever they are given, and main memory has other users.
    const uint64_t part = model.backend->name() == "cpu" ? budget.free_bytes / 4 : budget.free_bytes / 4 * 3;
    const uint64_t share = part / budget.models;
    if (share > context_pages * page + states) options.cache_bytes = share;  // or else the engine holds one context
    return;
  }
  options.cache_bytes = std::max<uint64_t>(budget.bytes / budget.models, 1);
  const uint64_t pages = options.cache_bytes > states ? (options.cache_bytes - states) / page : 0;
  if (budget.may_shorten_context && pages > 0 && pages < context_pages) {
    model.context = static_cast<int64_t>(pages) * page_tokens;
  }
}

}  // namespace treadle::server
