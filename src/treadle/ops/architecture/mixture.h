#pragma once

#include "treadle/ops/architecture/expert_mlp.h"

namespace treadle {

/// A router and its experts, with the work before and after them. Fusion makes these; models never do.
///
///   h = rms_norm(x)                                   where there is a norm's weight
///   routes = route(linear(h, router), choice_bias)
///   y = expert_mlp(h, routes, residual)
struct Mixture {
  Tensor x;
  Tensor norm_weight;
  float epsilon = 0;
  StackedLinear router;  // a row for each expert
  Tensor choice_bias;
  RoutingAttributes routing;
  Tensor residual;
  ExpertLayers layers;

  /// What a node of the op "mixture" computes, and the node that computes this.
  static Mixture of(const Node& node);
  Node node() const;
};

}  // namespace treadle
