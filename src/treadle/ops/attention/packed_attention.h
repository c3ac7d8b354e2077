// Attention without a cache: whole sequences, end to end, as training packs them.
#pragma once

#include "treadle/ops/attention/paged_attention.h"

namespace treadle {

struct PackedAttention {
  Tensor query;   // f32 or bf16 [tokens, heads, width]
  Tensor key;     // likewise [tokens, kv_heads, width]
  Tensor value;   // likewise [tokens, kv_heads, value width]
  Tensor starts;  // i32 [sequences + 1]: sequence s has the tokens starts[s] to starts[s + 1]; from 0 to tokens
  HeadTerms terms;
  AttentionAttributes attributes;  // with no latent width

  /// Of either op below.
  static PackedAttention of(const Node& node);
};

/// What `paged_attention` gives where each sequence starts at position 0: [tokens, heads, value width] in the query's
/// dtype. No kernel holds a score for each pair of tokens; the composite does. The slopes have no gradient.
/// Op "packed_attention": inputs (query, key, value, starts, optional sinks, optional slopes). Its second output is the
/// logarithm of each softmax's denominator, f32 [tokens, heads].
Tensor packed_attention(const PackedAttention& parts);

/// The gradients of the query, the key and the value, given both outputs of that op and the first one's gradient.
/// Op "packed_attention_gradient": inputs (those above, the result, the log totals, the gradient).
std::vector<Tensor> packed_attention_gradient(const PackedAttention& parts, const Tensor& result,
                                              const Tensor& log_totals, const Tensor& gradient);

}  // namespace treadle
