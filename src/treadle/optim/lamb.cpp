#include "treadle/optim/lamb.h"

#include <utility>

#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/reduce/sum_of_squares.h"
#include "treadle/ops/training/accumulate.h"
#include "treadle/ops/training/adamw_step.h"
#include "treadle/optim/checks.h"

namespace treadle::optim {

Lamb::Lamb(std::vector<Parameter> parameters, const LambOptions& options)
    : Optimizer(std::move(parameters), options.learning_rate), options_(options) {
  require_adam_options("Lamb", options);
  first_moments_ = add_states("first_moment");
  second_moments_ = add_states("second_moment");
}

void Lamb::update(std::span<const Tensor> gradients, const Step& step) {
  const Tensor rates = adamw_rates(step.learning_rate, step.scale, step.number, {options_.beta1, options_.beta2});
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) continue;
    const Tensor& value = parameters()[i].value;
    const Tensor direction =
        adamw_direction(value, first_moments_[i], second_moments_[i], gradients[i], rates,
                        {options_.beta1, options_.beta2, options_.epsilon, decay_of(i, options_.weight_decay)});
    const Tensor size = sum_of_squares(value);
    const Tensor length = sum_of_squares(direction);
    const Tensor trust = where(equal(minimum(size, length), 0), 1, sqrt(size / length));
    accumulate(value, direction * (-step.learning_rate * trust));
  }
}

}  // namespace treadle::optim
