#include "treadle/optim/adagrad.h"

#include <utility>

#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/training/accumulate.h"
#include "treadle/optim/checks.h"

namespace treadle::optim {

AdaGrad::AdaGrad(std::vector<Parameter> parameters, const AdaGradOptions& options)
    : Optimizer(std::move(parameters), options.learning_rate), options_(options) {
  require_positive("AdaGrad", "epsilon", options.epsilon);
  require_not_negative("AdaGrad", "initial_sum", options.initial_sum);
  require_not_negative("AdaGrad", "weight_decay", options.weight_decay);
  square_sums_ = add_states("square_sum", options.initial_sum);
}

void AdaGrad::update(std::span<const Tensor> gradients, const Step& step) {
  const Tensor downhill = -step.learning_rate;
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) continue;
    const Tensor gradient = with_decay(i, gradients[i], step, options_.weight_decay);
    accumulate(square_sums_[i], gradient * gradient);
    accumulate(parameters()[i].value, gradient * downhill / (sqrt(square_sums_[i]) + options_.epsilon));
  }
}

}  // namespace treadle::optim
