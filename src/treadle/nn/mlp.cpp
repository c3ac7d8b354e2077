#include "treadle/nn/mlp.h"

#include "treadle/nn/beside.h"

namespace treadle {
namespace {

LinearOptions upward(const MlpOptions& options) {
  return {.in = options.hidden, .out = options.intermediate, .bias = options.bias, .mobility = Mobility::mlp};
}

LinearOptions fused_half(const MlpOptions& options, int64_t half) {
  const int64_t rows = options.intermediate;
  return {.in = options.hidden,
          .out = 2 * rows,
          .bias = options.bias,
          .rows = RowRange{half * rows, (half + 1) * rows},
          .mobility = Mobility::mlp};
}

LinearOptions downward(const MlpOptions& options) {
  return {.in = options.intermediate, .out = options.hidden, .bias = options.bias, .mobility = Mobility::mlp};
}

}  // namespace

Mlp::Mlp(const Weights& up, const Weights& down, const MlpOptions& options)
    : up_(up, upward(options)), down_(down, downward(options)), activation_(options.activation) {}

Tensor Mlp::operator()(const Tensor& x, const Batch& batch) const {
  return beside(up_.weight(), x,
                [&](const Tensor& there) { return down_(activate(up_(there, batch), activation_), batch); });
}

GatedMlp::GatedMlp(const Weights& weights, const MlpOptions& options)
    : GatedMlp(weights / "gate_proj", weights / "up_proj", weights / "down_proj", options) {}

GatedMlp::GatedMlp(const Weights& gate, const Weights& up, const Weights& down, const MlpOptions& options)
    : gate_(gate, upward(options)),
      up_(up, upward(options)),
      down_(down, downward(options)),
      activation_(options.activation) {}

GatedMlp::GatedMlp(const Weights& fused, const Weights& down, const MlpOptions& options)
    : gate_(fused, fused_half(options, 0)),
      up_(fused, fused_half(options, 1)),
      down_(down, downward(options)),
      activation_(options.activation) {}

Tensor GatedMlp::operator()(const Tensor& x, const Batch& batch) const {
  return beside(gate_.weight(), x, [&](const Tensor& there) {
    // Two statements, because the order of a call's arguments is unspecified and fusion relies on this one.
    const Tensor gate = gate_(there, batch);
    const Tensor up = up_(there, batch);
    return down_(activate(gate, activation_, up), batch);
  });
}

}  // namespace treadle
