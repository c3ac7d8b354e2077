#pragma once

#include "treadle/ops/architecture/gated_delta.h"

namespace treadle {

/// All of a gated DeltaNet layer between its projections, for a backend to which each launch counts. Fusion makes
/// these; models never do.
///
///   y = gated_delta(causal_convolution(x, {.weight = filter, .silu = true}, windows, slots), delta, states, slots)
struct ConvolvedDelta {
  Recurrence recurrence;
  GatedDelta delta;
  Tensor filter;
  Tensor windows;
  /// A promise that no earlier step of the program writes any input but `x`, the steps, the strengths and the gate.
  bool settled = false;
  /// Optional, and no operand: a matrix that follows, which a backend may start to fetch.
  Tensor next_weight;

  /// Op "convolved_delta": inputs (those of "gated_delta", filter, windows, optional next_weight); it writes the states
  /// and the windows.
  static ConvolvedDelta of(const Node& node);
  Node node() const;
};

}  // namespace treadle
