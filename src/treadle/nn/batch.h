#pragma once

#include <span>
#include <vector>

#include "treadle/core/tensor.h"
#include "treadle/ops/cache/write_cache.h"

namespace treadle {

/// One layer's recurrent state: for each part of its `StateSpec` a plain f32 tensor [slots, that part's shape...].
using StatePools = std::vector<Tensor>;

/// The tokens of several sequences, end to end. Prefill, decode and mixed steps differ only in these values.
/// All tensors are i32. Every sequence has at least one token.
struct Batch {
  Tensor tokens;           // [tokens]
  Tensor positions;        // [tokens]
  Tensor sequence_starts;  // [sequences + 1]
  Tensor logit_rows;       // [rows]: the tokens whose logits are wanted; there may be none
  Tensor token_types;      // [tokens]; only for encoders, and undefined where all are 0

  Tensor page_table;   // [sequences, most pages]
  Tensor write_slots;  // [tokens]
  /// The same for the caches with a window, whose pools have fewer pages. The table is also indexed by position, but a
  /// page that lies wholly behind the widest window of the sequence's first token is given as 0.
  Tensor window_page_table;
  Tensor window_write_slots;
  std::span<const KvPages> cache;  // one for each of the model's cache specifications

  /// [sequences]: the slot with the state before the sequence's first token, or -1 for zeros. Several may share one.
  Tensor state_sources;
  /// [tokens]: the slot that receives the state after that token, or -1 for none. No slot appears twice, and none is a
  /// source, except that a sequence's last token may overwrite the source that it alone reads.
  Tensor state_destinations;
  std::span<const StatePools> states;  // one for each of the model's state specifications

  /// What a layer with that window (0 is none) reads and writes through.
  const Tensor& page_table_for(int64_t window) const { return window > 0 ? window_page_table : page_table; }
  const Tensor& write_slots_for(int64_t window) const { return window > 0 ? window_write_slots : write_slots; }
};

}  // namespace treadle
