// From a run's options to its model and its tokens.
#pragma once

#include "treadle/train/group.h"
#include "treadle/train/options.h"

namespace treadle::train {

/// The options as this rank uses them: on the CPU, with its share of the cores, and silent unless it leads.
TrainOptions options_of_rank(TrainOptions options, const Group& group);

/// A configuration that has no tokenizer beside it, and is given none, gets one of bytes.
TrainableModel load_trainable(const TrainOptions& options);

Corpus load_corpus(const TrainOptions& options, const LoadedModel& model, int ranks);

}  // namespace treadle::train
