#pragma once

#include "treadle/optim/optimizer.h"

namespace treadle::optim {

struct SgdOptions {
  double learning_rate = 1e-3;
  double momentum = 0;
  bool nesterov = false;
  double weight_decay = 0;  // this much of each value joins its gradient
};

/// Gradient descent. With momentum, its state is "velocity".
class Sgd final : public Optimizer {
 public:
  explicit Sgd(std::vector<Parameter> parameters, const SgdOptions& options = {});

 private:
  void update(std::span<const Tensor> gradients, const Step& step) override;

  SgdOptions options_;
  std::vector<Tensor> velocities_;
};

}  // namespace treadle::optim
