#pragma once

#include "treadle/optim/optimizer.h"

namespace treadle::optim {

struct LambOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-6;
  double weight_decay = 0.01;
};

/// AdamW's direction, scaled for each parameter to that parameter's own norm (You et al.). Where either norm is 0 the
/// direction stays as it is. Its state is "first_moment" and "second_moment".
class Lamb final : public Optimizer {
 public:
  explicit Lamb(std::vector<Parameter> parameters, const LambOptions& options = {});

 private:
  void update(std::span<const Tensor> gradients, const Step& step) override;

  LambOptions options_;
  std::vector<Tensor> first_moments_;
  std::vector<Tensor> second_moments_;
};

}  // namespace treadle::optim
