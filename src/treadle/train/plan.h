// What a run will do, with every default decided.
#pragma once

#include <memory>

#include "treadle/optim/schedule.h"
#include "treadle/train/data/packing.h"
#include "treadle/train/options.h"

namespace treadle::train {

struct Plan {
  Plan(const TrainOptions& options, const TrainableModel& model, const Corpus& corpus, int ranks);

  /// Everything that decides the weights, under the name that a user knows it by. A resumed run must have the same.
  Json settings;

  Split split;
  int64_t step_rows = 0;  // of all ranks
  int64_t steps = 0;
  int64_t evaluate_every = 0;
  optim::Schedule schedule;
  double weight_decay = 0;
  double balance_weight = 0;
};

}  // namespace treadle::train
