#pragma once

#include "treadle/core/op.h"

namespace treadle {

enum class Scoring { softmax, sigmoid };

struct RoutingAttributes {
  int64_t chosen = 1;  // experts for each token
  Scoring scoring = Scoring::softmax;
  int64_t groups = 1;         // equal runs of experts
  int64_t chosen_groups = 1;  // the best of them, which alone are chosen from
  int64_t group_terms = 1;    // a group ranks by the sum of this many of its best experts: 1 or 2
  bool normalize = true;      // divides the chosen scores by their sum plus `epsilon`
  float epsilon = 0;
  float scale = 1;  // of the weights, last
};

/// Where each token goes, the best expert first.
struct Routes {
  Tensor experts;  // i32 [tokens, chosen]
  Tensor weights;  // f32 [tokens, chosen]
};

/// Scores `logits` (f32 [tokens, experts]) and chooses by score plus `bias` (f32 [experts]), which stays out of the
/// weights. Of equals the first wins, and NaN counts as the greatest.
/// Op "route": inputs (logits, optional bias), attributes RoutingAttributes.
Routes route(const Tensor& logits, const Tensor& bias, const RoutingAttributes& attributes);

/// For an op's `infer`: checks the attributes, and the bias at `index`.
void check_routing(const Node& node, size_t index, int64_t experts, const RoutingAttributes& routing);

}  // namespace treadle
