#pragma once

#include "treadle/nn/linear.h"
#include "treadle/ops/elementwise/activation.h"

namespace treadle {

struct MlpOptions {
  int64_t hidden = 0;
  int64_t intermediate = 0;
  Activation activation = Activation::silu;
  bool bias = false;
};

/// down(activation(up(x)))
class Mlp {
 public:
  Mlp(const Weights& up, const Weights& down, const MlpOptions& options);

  Tensor operator()(const Tensor& x, const Batch& batch) const;

 private:
  Linear up_;
  Linear down_;
  Activation activation_;
};

/// down(activation(gate(x)) * up(x)). Its parts are `gate_proj`, `up_proj` and `down_proj`.
class GatedMlp {
 public:
  GatedMlp(const Weights& weights, const MlpOptions& options);
  GatedMlp(const Weights& gate, const Weights& up, const Weights& down, const MlpOptions& options);
  /// For a checkpoint that stacks the gate's rows and then the up projection's in one layer.
  GatedMlp(const Weights& fused, const Weights& down, const MlpOptions& options);

  Tensor operator()(const Tensor& x, const Batch& batch) const;

 private:
  Linear gate_;
  Linear up_;
  Linear down_;
  Activation activation_;
};

}  // namespace treadle
