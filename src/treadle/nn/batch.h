#pragma once

#include <span>
#include <vector>

#include "treadle/core/tensor.h"
#include "treadle/ops/cache/write_cache.h"

namespace treadle {

/// One layer's recurrent state: for each part of its `StateSpec` a plain f32 tensor [slots, that part's shape...].
using StatePools = std::vector<Tensor>;

/// One layer's keys, after RoPE, and values: f32 [tokens, kv_heads, width].
struct KeysAndValues {
  Tensor keys;
  Tensor values;
};

/// The tokens of several sequences, end to end. Prefill, decode, mixed steps and training differ only in these values.
/// All tensors are i32. Every sequence has at least one token.
///
/// A batch that has nothing from `page_table` on is packed, as for training: each sequence is whole, sees no other, and
/// starts from an empty state. Its positions should start again at 0 with each.
struct Batch {
  Tensor tokens;           // [tokens]
  Tensor positions;        // [tokens]
  Tensor sequence_starts;  // [sequences + 1]
  Tensor logit_rows;       // [rows]: the tokens whose logits are wanted; there may be none
  Tensor token_types;      // [tokens]; only for encoders, and undefined where all are 0
  /// [tokens]: which of the model's adapters each row passes through, or -1 for none. Undefined is 0 for every row.
  Tensor adapters;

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

  /// In place of the cache, for a packed batch: what a layer leaves for those that share its keys. The model sets it.
  std::span<KeysAndValues> shared_keys;

  bool is_packed() const {
    return cache.empty() && states.empty() && !page_table.defined() && !state_sources.defined();
  }

  /// What a layer with that window (0 is none) reads and writes through.
  const Tensor& page_table_for(int64_t window) const { return window > 0 ? window_page_table : page_table; }
  const Tensor& write_slots_for(int64_t window) const { return window > 0 ? window_write_slots : write_slots; }
};

}  // namespace treadle
