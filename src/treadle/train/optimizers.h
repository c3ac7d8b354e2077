#pragma once

#include <memory>
#include <string>

#include "treadle/models/trainable.h"
#include "treadle/optim/optimizer.h"

namespace treadle::train {

/// By its name in `TrainOptions`. Only matrices decay. State that would not fit on the device is an error.
std::unique_ptr<optim::Optimizer> make_optimizer(const std::string& name, const TrainableModel& model,
                                                 double weight_decay);

}  // namespace treadle::train
