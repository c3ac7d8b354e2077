#pragma once

#include <array>

#include "treadle/ops/attention/paged_attention.h"
#include "treadle/ops/cache/rope_write_cache.h"

namespace treadle {

/// All of an attention layer between its projections, for a backend to which each launch counts. Capture makes it of
/// the separate ops. In order: optional RMS norms of each head, optional RoPE, `write_cache` and `paged_attention`.
///
/// As in any batch that continues its sequences, each sequence's positions are consecutive, and a token's slot is the
/// one that its own page table names, in a page that no other sequence of the batch reads.
struct WriteAndAttend {
  struct HeadNorm {
    Tensor weight;  // [width]; undefined for no norm
    float epsilon = 0;
  };

  QueryKeyValue x;
  std::array<HeadNorm, 3> norms;  // of the query, the key and the value
  Tensor frequencies;             // undefined for no RoPE
  RopeAttributes rope;
  Tensor slots;
  KvPages cache;
  PagedSequences sequences;
  AttentionAttributes attention;
  HeadTerms terms;
  /// A promise that no earlier step of the program writes any input but `x` and the terms.
  bool settled = false;
  /// Optional, and no operand: the matrix that follows, which a backend may start to fetch.
  Tensor next_weight;
  std::array<Tensor, 2> later_weights;  // likewise, of the product after that

  /// The parts of a "write_and_attend" node, or those that a "paged_attention" node has.
  static WriteAndAttend of(const Node& node);
  Node node() const;
};

/// Op "write_and_attend": inputs (those of "paged_attention", key, value, slots, optional frequencies, three optional
/// norm weights, optional next_weight, two optional later_weights); it writes the cache.
Tensor write_and_attend(const WriteAndAttend& parts);

}  // namespace treadle
