#pragma once

#include "treadle/optim/optimizer.h"

namespace treadle::optim {

struct AdaGradOptions {
  double learning_rate = 1e-2;
  double epsilon = 1e-10;
  double initial_sum = 0;
  double weight_decay = 0;  // this much of each value joins its gradient
};

/// Divides each gradient by the root of the sum of its squares so far (Duchi et al.). Its state is "square_sum".
class AdaGrad final : public Optimizer {
 public:
  explicit AdaGrad(std::vector<Parameter> parameters, const AdaGradOptions& options = {});

 private:
  void update(std::span<const Tensor> gradients, const Step& step) override;

  AdaGradOptions options_;
  std::vector<Tensor> square_sums_;
};

}  // namespace treadle::optim
