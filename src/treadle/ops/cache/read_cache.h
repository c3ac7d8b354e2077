// What an attention variant's composite needs: the cache as plain values, and whose each token is.
#pragma once

#include "treadle/ops/cache/write_cache.h"

namespace treadle {

/// What each row of `pages` (i32 [rows, count]) holds in a pool of keys or values, whatever its dtype and layout:
/// f32 [rows, kv_heads, count * page_tokens, width]. A slot that was never written may hold anything, NaN too.
/// Op "read_cache": inputs (pool, pages).
Tensor read_cache(const Tensor& pool, const Tensor& pages);

/// Which sequence each of `tokens` belongs to, given their starts (i32 [sequences + 1]): i32 [tokens].
Tensor sequences_of_tokens(const Tensor& starts, int64_t tokens);

}  // namespace treadle
