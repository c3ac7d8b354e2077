#pragma once

#include <optional>

#include "treadle/ops/architecture/grouped_linear.h"
#include "treadle/ops/architecture/route.h"
#include "treadle/ops/elementwise/activation.h"

namespace treadle {

/// gpt-oss's gate: with g = min(gate, limit), activation(alpha * g) / alpha * (clamp(up, -limit, limit) + 1).
struct GateClamp {
  float limit = 7;
  float alpha = 1.702f;
};

struct ExpertAttributes {
  int64_t count = 0;
  Activation activation = Activation::silu;
  std::optional<GateClamp> clamp;
};

/// Gated MLPs of one shape: down(activation(gate(x)) * up(x)).
struct ExpertLayers {
  StackedLinear gate;
  StackedLinear up;
  StackedLinear down;
  ExpertAttributes attributes;
};

/// For each token of x (f32 [tokens, hidden]), the weighted sum of its experts' results, plus `residual`.
/// Op "expert_mlp": inputs (x, experts, weights, optional residual, then the weight and optional bias of gate, up and
/// down), attributes ExpertAttributes.
struct ExpertMlp {
  Tensor x;
  Routes routes;
  Tensor residual;
  ExpertLayers layers;

  static ExpertMlp of(const Node& node);
};

Tensor expert_mlp(const ExpertMlp& parts);

/// For an op whose x, residual and layers are the same inputs as this one's.
TensorSpec infer_experts(const Node& node, int64_t count);
Cost cost_of_experts(const Node& node, const ExpertLayers& layers, int64_t chosen);

}  // namespace treadle
