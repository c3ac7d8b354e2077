#pragma once

#include <limits>

#include "treadle/ops/architecture/state_slots.h"

namespace treadle {

struct SelectiveScanAttributes {
  int64_t groups = 1;  // of heads that share a key and a query; head h is in group h / (heads / groups)
  float least_step = 0;
  float most_step = std::numeric_limits<float>::infinity();
};

/// Mamba-2's recurrence, with its gate. Its paper calls the value x, the key B, the query C and the skip D. All tensors
/// are f32. For each head, whose state S is [key width, value width]:
///
///   step = clamp(softplus(steps + step_bias), least_step, most_step)
///   S = exp(-exp(log_rates) * step) * S + step * outer(key, value)
///   y = (query S + skip * value) * silu(gate)
struct SelectiveScan {
  Tensor steps;      // [tokens, heads]
  Tensor step_bias;  // [heads]
  Tensor log_rates;  // [heads]
  Tensor skip;       // [heads]
  Tensor gate;       // [tokens, heads * value width]
  SelectiveScanAttributes attributes;

  static SelectiveScan of(const Node& node);
};

/// A row of x is each head's value, then each group's key, then each group's query. `states` is [slots, heads,
/// key width, value width]. Returns [tokens, heads * value width].
/// Op "selective_scan": inputs (a Recurrence's, steps, step_bias, log_rates, skip, gate).
Tensor selective_scan(const Tensor& x, const SelectiveScan& scan, const Tensor& states, const StateSlots& slots);

}  // namespace treadle
