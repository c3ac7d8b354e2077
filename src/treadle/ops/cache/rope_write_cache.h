#pragma once

#include "treadle/ops/cache/write_cache.h"
#include "treadle/ops/position/rope.h"

namespace treadle {

/// Each f32 [tokens, heads, width]; key and value have kv_heads.
struct QueryKeyValue {
  Tensor query;
  Tensor key;
  Tensor value;
};

/// `rope` of the query and the key, and `write_cache` of that key and the value. Returns the turned query.
/// Op "rope_write_cache": inputs (query, key, value, positions, frequencies, slots, cache.keys, cache.values),
/// attributes RopeAttributes; it writes the last two inputs.
Tensor rope_write_cache(const QueryKeyValue& x, const Tensor& positions, const Tensor& frequencies, const Tensor& slots,
                        const KvPages& cache, const RopeAttributes& attributes = {});

}  // namespace treadle
