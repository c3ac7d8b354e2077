// What the ops that filter logits or draw from weights share.
#pragma once

#include "treadle/core/op.h"

namespace treadle {

/// Checks the first five inputs of a node (logits, temperature, top_k, top_p, min_p), and returns the logits.
Tensor check_filters(const Node& node);

/// For such a node, the weight of each token, or 0 where a filter drops it. A greedy row's weights mean nothing.
Tensor kept_weights(const Node& node);

/// For each row of weights, the lowest index (i32 [rows, 1]) at which their running sum exceeds the draw
/// (f32 [rows, 1]) times their total.
Tensor draw_from(const Tensor& weights, const Tensor& draws);

/// boolean [rows, 1]
Tensor is_finite_row(const Tensor& logits);

}  // namespace treadle
