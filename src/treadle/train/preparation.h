// From a run's options to its model and its tokens.
#pragma once

#include "treadle/train/group.h"
#include "treadle/train/options.h"

namespace treadle::train {

/// The options as this rank uses them: with its device and its share of the cores, and silent unless it leads.
TrainOptions options_of_rank(TrainOptions options, Group& group);

/// The options' precision, or the backend's default.
DType precision_on(const Backend& backend, const TrainOptions& options);

/// A configuration that has no tokenizer beside it, and is given none, gets one of bytes.
TrainableModel load_trainable(const TrainOptions& options);

Corpus load_corpus(const TrainOptions& options, const LoadedModel& model, int ranks);

}  // namespace treadle::train
