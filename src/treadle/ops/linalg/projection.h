#pragma once

#include <optional>
#include <vector>

#include "treadle/core/op.h"
#include "treadle/ops/elementwise/activation.h"
#include "treadle/ops/reduce/norm.h"

namespace treadle {

/// Linear layers that share an input, with the work before and after them. Fusion makes these; models never do.
///
///   h = norm(x)                       where there is a norm
///   y[i] = linear(h, weight[i], bias[i])
///   y = activate(y[0], y[1])          where there is an activation; of y[0] alone where there is one weight
///   y = y + residual                  where there is a residual, which needs a single result
struct Projection {
  struct Matrix {
    Tensor weight;
    Tensor bias;
  };

  Tensor x;
  std::optional<NormAttributes> norm;
  Tensor norm_weight;
  Tensor norm_bias;
  std::vector<Matrix> matrices;
  std::optional<Activation> activation;
  Tensor residual;

  /// What a node of the op "projection" or "linear" computes.
  static Projection of(const Node& node);
  /// The node of the op "projection" that computes this.
  Node node() const;
};

std::vector<Tensor> project(const Projection& projection);

}  // namespace treadle
