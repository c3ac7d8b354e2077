#include "treadle/nn/mlp.h"

namespace treadle {
namespace {

LinearOptions upward(const MlpOptions& options) {
  return {.in = options.hidden, .out = options.intermediate, .bias = options.bias};
}

LinearOptions downward(const MlpOptions& options) {
  return {.in = options.intermediate, .out = options.hidden, .bias = options.bias};
}

}  // namespace

Mlp::Mlp(const Weights& up, const Weights& down, const MlpOptions& options)
    : up_(up, upward(options)), down_(down, downward(options)), activation_(options.activation) {}

Tensor Mlp::operator()(const Tensor& x) const { return down_(activate(up_(x), activation_)); }

GatedMlp::GatedMlp(const Weights& weights, const MlpOptions& options)
    : gate_(weights / "gate_proj", upward(options)),
      up_(weights / "up_proj", upward(options)),
      down_(weights / "down_proj", downward(options)),
      activation_(options.activation) {}

Tensor GatedMlp::operator()(const Tensor& x) const {
  // Two statements, because the order of a call's arguments is unspecified and fusion relies on this one.
  const Tensor gate = gate_(x);
  const Tensor up = up_(x);
  return down_(activate(gate, activation_, up));
}

}  // namespace treadle
