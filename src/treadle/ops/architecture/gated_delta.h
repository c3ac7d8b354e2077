#pragma once

#include "treadle/ops/architecture/state_slots.h"

namespace treadle {

/// What `unit` below adds to a vector's squared length.
inline constexpr float unit_epsilon = 1e-6f;

struct GatedDeltaAttributes {
  int64_t key_heads = 1;  // which divide the heads
  bool tiled = false;     // head h uses key head h % key_heads, as in GGUF files, and not h / (heads / key_heads)
  float epsilon = 1e-6f;  // of the norm
};

/// Gated DeltaNet's recurrence, with its gated norm. All tensors are f32. For each head, whose state S is [key width,
/// value width]:
///
///   k = unit(key);  q = unit(query) / sqrt(key width)
///   S = exp(-exp(log_rates) * softplus(steps + step_bias)) * S
///   S = S + sigmoid(strengths) * outer(k, value - k S)
///   y = rms_norm(q S, norm_weight) * silu(gate)
struct GatedDelta {
  Tensor steps;        // [tokens, heads]
  Tensor step_bias;    // [heads]
  Tensor log_rates;    // [heads]
  Tensor strengths;    // [tokens, heads]
  Tensor gate;         // [tokens, heads * value width]
  Tensor norm_weight;  // [value width]
  GatedDeltaAttributes attributes;

  static GatedDelta of(const Node& node);
};

/// A row of x is each key head's query, then each key head's key, then each head's value. `states` is [slots, heads,
/// key width, value width]. Returns [tokens, heads * value width].
/// Op "gated_delta": inputs (a Recurrence's, steps, step_bias, log_rates, strengths, gate, norm_weight).
Tensor gated_delta(const Tensor& x, const GatedDelta& delta, const Tensor& states, const StateSlots& slots);

/// A checked node of that op.
Node gated_delta_node(std::vector<Tensor> inputs, const GatedDeltaAttributes& attributes);

}  // namespace treadle
