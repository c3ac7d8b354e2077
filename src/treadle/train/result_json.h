#pragma once

#include "treadle/models/trainable.h"
#include "treadle/train/history.h"

namespace treadle::train {

/// A finished run, as `train --json` prints it.
Json result_json(const TrainableModel& model, const History& history, int ranks, const std::string& output);

}  // namespace treadle::train
