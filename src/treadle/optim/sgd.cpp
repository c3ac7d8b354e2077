#include "treadle/optim/sgd.h"

#include <utility>

#include "treadle/base/format.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/training/accumulate.h"
#include "treadle/ops/training/overwrite.h"
#include "treadle/optim/checks.h"

namespace treadle::optim {

Sgd::Sgd(std::vector<Parameter> parameters, const SgdOptions& options)
    : Optimizer(std::move(parameters), options.learning_rate), options_(options) {
  require_fraction("Sgd", "momentum", options.momentum);
  require_not_negative("Sgd", "weight_decay", options.weight_decay);
  if (options.nesterov && options.momentum == 0) fail(ErrorKind::invalid_argument, "Sgd: nesterov needs a momentum.");
  if (options.momentum > 0) velocities_ = add_states("velocity");
}

void Sgd::update(std::span<const Tensor> gradients, const Step& step) {
  const Tensor downhill = -step.learning_rate;
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) continue;
    Tensor direction = with_decay(i, gradients[i], step, options_.weight_decay);
    if (options_.momentum > 0) {
      overwrite(velocities_[i], options_.momentum * velocities_[i] + direction);
      direction = options_.nesterov ? direction + options_.momentum * velocities_[i] : velocities_[i];
    }
    accumulate(parameters()[i].value, direction * downhill);
  }
}

}  // namespace treadle::optim
