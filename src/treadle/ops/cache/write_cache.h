#pragma once

#include "treadle/core/op.h"

namespace treadle {

inline constexpr int64_t page_tokens = 32;

/// One layer's pools, each [pages, kv_heads, page_tokens, width], from `Backend::allocate_cache`.
struct KvPages {
  Tensor keys;
  Tensor values;  // undefined in a latent cache, whose keys hold the values too
};

/// Stores each token's key and value (f32 [tokens, kv_heads, width]) in its slot (i32 [tokens]), which is
/// page * page_tokens + place in the page. No slot may appear twice. For a latent cache, value is undefined.
/// Op "write_cache": inputs (key, value, slots, cache.keys, cache.values); it writes the last two.
void write_cache(const Tensor& key, const Tensor& value, const Tensor& slots, const KvPages& cache);

/// For an op that uses a cache: checks the pool of keys at `index` and that of values after it.
KvPages check_cache(const Node& node, size_t index);
/// For an op that holds a write: checks the key at `key_index` with the value after it, and the slots at `slots_index`
/// with the pools after them.
void check_cache_write(const Node& node, size_t key_index, size_t slots_index);

/// For a cost: the bytes of both pools that do not belong to that many tokens.
double untouched_bytes(const KvPages& cache, int64_t tokens);

}  // namespace treadle
