// The recurrence inside `selective_scan` and `gated_delta`. Their composites use it, and so it is what trains.
#pragma once

#include "treadle/ops/architecture/state_slots.h"

namespace treadle {

struct HeadScanAttributes {
  bool delta = false;  // what the state recalls for the key is first taken from the value
  bool tiled = false;  // head h uses key head h % key_heads, and not h / (heads / key_heads)
};

/// All tensors are f32. For each head, whose state S is [key width, value width]:
///
///   S = decay * S
///   S = S + strength * outer(key, value - key S)      without `delta`, of the value alone
///   y = query S
struct HeadScanParts {
  Tensor queries;    // [tokens, key_heads, key width]
  Tensor keys;       // the same
  Tensor values;     // [tokens, heads, value width]
  Tensor decays;     // [tokens, heads]
  Tensor strengths;  // [tokens, heads]
  HeadScanAttributes attributes;

  static HeadScanParts of(const Node& node);
};

/// `states` is [slots, heads, key width, value width]. The result has the shape of the values.
/// Op "head_scan": inputs (a Recurrence's, whose x is the values in rows; queries, keys, decays, strengths).
/// Op "head_scan_gradient": those inputs and the result's gradient. It writes no state, and gives the gradients of the
/// values, queries, keys, decays and strengths; those of queries and keys for each head, as [tokens, heads, key width].
Tensor head_scan(const HeadScanParts& parts, const Tensor& states, const StateSlots& slots);

}  // namespace treadle
