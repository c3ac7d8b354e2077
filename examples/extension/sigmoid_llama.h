// Llama with sigmoid attention: a key's weight is sigmoid(scale * query . key + bias), and no softmax shares it out.
#pragma once

#include <treadle/ops/attention/paged_attention.h>
#include <treadle/ops/cache/rope_write_cache.h>

namespace sigmoid_llama {

struct Scoring {
  float scale = 1;
  float bias = 0;
};

/// Causal attention of query (f32 [tokens, heads, width]) over its sequence's cached keys, to the same shape.
/// Op "sigmoid_attention": inputs (query, cache.keys, cache.values, positions, starts, pages), attributes Scoring.
treadle::Tensor cached_attention(const treadle::Tensor& query, const treadle::KvPages& cache,
                                 const treadle::PagedSequences& sequences, const Scoring& scoring);

/// The same for whole sequences with no cache, as training packs them. It is plain ops, so it has a gradient.
treadle::Tensor packed_attention(const treadle::QueryKeyValue& x, const treadle::Tensor& starts,
                                 const Scoring& scoring);

void register_cpu_kernel();
/// Of the model_type "sigmoid_llama".
void register_architecture();

}  // namespace sigmoid_llama
