#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

inline constexpr int64_t page_tokens = 32;

/// One layer's pools, each [pages, kv_heads, page_tokens, width], from `Backend::allocate_cache`.
struct KvPages {
  Tensor keys;
  Tensor values;
};

/// Stores each token's key and value (f32 [tokens, kv_heads, width]) in its slot (i32 [tokens]), which is
/// page * page_tokens + place in the page. No slot may appear twice.
/// Op "write_cache": inputs (key, value, slots, cache.keys, cache.values); it writes the last two.
void write_cache(const Tensor& key, const Tensor& value, const Tensor& slots, const KvPages& cache);

}  // namespace treadle
