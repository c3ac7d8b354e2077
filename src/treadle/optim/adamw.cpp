#include "treadle/optim/adamw.h"

#include <utility>

#include "treadle/ops/training/adamw_step.h"
#include "treadle/optim/checks.h"

namespace treadle::optim {

AdamW::AdamW(std::vector<Parameter> parameters, const AdamWOptions& options)
    : Optimizer(std::move(parameters), options.learning_rate), options_(options) {
  require_adam_options("AdamW", options);
  first_moments_ = add_states("first_moment");
  second_moments_ = add_states("second_moment");
}

void AdamW::update(std::span<const Tensor> gradients, const Step& step) {
  AdamWAttributes attributes{options_.beta1, options_.beta2, options_.epsilon};
  const Tensor rates = adamw_rates(step.learning_rate, step.scale, step.number, attributes);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) continue;
    attributes.weight_decay = decay_of(i, options_.weight_decay);
    adamw_step(parameters()[i].value, first_moments_[i], second_moments_[i], gradients[i], rates, attributes);
  }
}

}  // namespace treadle::optim
