#pragma once

#include "treadle/optim/optimizer.h"

namespace treadle::optim {

struct AdamWOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0.01;  // a step takes learning_rate * weight_decay of each value
};

/// Adam with decoupled weight decay (Loshchilov and Hutter). Its state is "first_moment" and "second_moment".
class AdamW final : public Optimizer {
 public:
  explicit AdamW(std::vector<Parameter> parameters, const AdamWOptions& options = {});

 private:
  void update(std::span<const Tensor> gradients, const Step& step) override;

  AdamWOptions options_;
  std::vector<Tensor> first_moments_;
  std::vector<Tensor> second_moments_;
};

}  // namespace treadle::optim
