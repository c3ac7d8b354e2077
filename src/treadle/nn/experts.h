// A mixture of experts: a router sends each token through a few of many gated MLPs.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "treadle/nn/mlp.h"
#include "treadle/ops/architecture/expert_mlp.h"

namespace treadle {

struct MixtureOptions {
  int64_t hidden = 0;
  int64_t intermediate = 0;  // of one expert
  int64_t experts = 0;
  RoutingAttributes routing;
  Activation activation = Activation::silu;
  std::optional<GateClamp> clamp;
  bool bias = false;                // in the router and the experts
  int64_t shared_intermediate = 0;  // of an MLP that every token passes; 0 is none

  // The names of the parts. An empty one is absent.
  std::string router = "gate";
  std::string choice_bias;  // a tensor [experts] that sways the choice but not the weights
  std::string shared = "shared_experts";
  std::string shared_gate;  // a linear layer of one output, whose sigmoid scales the shared MLP
};

/// Its weights are `weight` [experts, hidden], which is never quantized at load, and `bias` [experts].
class Router {
 public:
  Router(const Weights& weights, const MixtureOptions& options, Tensor choice_bias = {});

  Routes operator()(const Tensor& x) const;

 private:
  Tensor weight_;
  Tensor bias_;
  Tensor choice_bias_;
  RoutingAttributes routing_;
};

/// Its parts are `gate_proj`, `up_proj` and `down_proj`, each a `weight` [experts * out, in] and a `bias`.
class Experts {
 public:
  Experts(const Weights& weights, const MixtureOptions& options);

  /// [tokens, hidden] to the same, plus `residual` where that is defined.
  Tensor operator()(const Tensor& x, const Routes& routes, const Tensor& residual = {}) const;

 private:
  /// Where an expert takes its input in an order of its own, which the fused op does not.
  Tensor with_ordered_inputs(const Tensor& x, const Routes& routes) const;

  ExpertLayers layers_;
  std::array<Tensor, 3> columns_;  // of gate, up and down, as in OrderedMatrix
};

/// A router, `experts`, and perhaps a shared MLP beside them.
class MixtureOfExperts {
 public:
  MixtureOfExperts(const Weights& weights, const MixtureOptions& options);

  /// [tokens, hidden] to the same.
  Tensor operator()(const Tensor& x, const Batch& batch) const;

 private:
  Router router_;
  Experts experts_;
  std::optional<GatedMlp> shared_;
  std::optional<Linear> shared_gate_;
};

}  // namespace treadle
