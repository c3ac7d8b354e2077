#pragma once

#include "treadle/ops/architecture/state_slots.h"

namespace treadle {

/// Each channel is filtered by itself, along its sequence. All tensors are f32.
///
///   u = x * input_gate
///   y[t] = silu(bias + the sum of weight[j] * u[t - (taps - 1) + j]) * output_gate
struct Convolution {
  Tensor weight;       // [channels, taps], with at least 2 taps
  Tensor bias;         // optional: [channels]
  Tensor input_gate;   // optional: [tokens, channels]
  Tensor output_gate;  // optional: [tokens, channels]
  bool silu = false;

  static Convolution of(const Node& node);
};

/// x and the result are [tokens, channels]. A state of `states` ([slots, taps - 1, channels]) is the last values of u,
/// the oldest first.
/// Op "causal_convolution": inputs (a Recurrence's, weight, bias, input_gate, output_gate), attributes bool, `silu`.
Tensor causal_convolution(const Tensor& x, const Convolution& convolution, const Tensor& states,
                          const StateSlots& slots);

}  // namespace treadle
