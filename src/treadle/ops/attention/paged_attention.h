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
  int64_t window = 0;  // a query sees the keys that are fewer than this many positions away; 0 is no limit
  float soft_cap = 0;  // a scaled score s becomes soft_cap * tanh(s / soft_cap); 0 is none
  /// Where it is false, a query also sees later keys, up to the position of its sequence's last token in this batch.
  bool causal = true;
  /// For a latent cache, which has no pool of values: a value is the first this many numbers of its key.
  int64_t latent_width = 0;
};

/// What each head adds to its softmax. Both are optional, and f32 [heads].
struct HeadTerms {
  Tensor sinks;   // a score of its own, neither scaled nor capped, whose value is zero
  Tensor slopes;  // ALiBi: a capped score loses slope * |the query's position - the key's|
};

/// Attention of query (f32 [tokens, heads, width]) over the cached keys of its own sequence, up to and including its
/// position. Head h uses KV head h / (heads / kv_heads). Returns f32 [tokens, heads, value width]. A page outside
/// every query's window is never read, whatever the table says of it.
/// Op "paged_attention": inputs (query, cache.keys, optional cache.values, positions, starts, pages, optional sinks,
/// optional slopes).
Tensor paged_attention(const Tensor& query, const KvPages& cache, const PagedSequences& sequences,
                       const AttentionAttributes& attributes, const HeadTerms& terms = {});

}  // namespace treadle
