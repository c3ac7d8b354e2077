#pragma once

#include "treadle/ops/cache/write_cache.h"

namespace treadle {

/// Where the tokens of a ragged batch stand. All are i32.
struct PagedSequences {
  Tensor positions;  // [tokens]
  Tensor starts;     // [sequences + 1]: sequence s has the tokens starts[s] to starts[s + 1]; from 0 to tokens
  Tensor pages;      // [sequences, most pages]: the page of each page_tokens positions; 0 where there is none
};

struct AttentionAttributes {
  float scale = 1;     // of the scores
  int64_t window = 0;  // a query sees itself and window - 1 keys before it; 0 is no limit
};

/// Causal attention of query (f32 [tokens, heads, width]) over the cached keys of its own sequence, up to and including
/// its position. Head h uses KV head h / (heads / kv_heads). Returns f32 [tokens, heads, value width].
/// Op "paged_attention": inputs (query, cache.keys, cache.values, positions, starts, pages).
Tensor paged_attention(const Tensor& query, const KvPages& cache, const PagedSequences& sequences,
                       const AttentionAttributes& attributes);

}  // namespace treadle
