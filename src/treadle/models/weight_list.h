#pragma once

#include <vector>

#include "treadle/models/checkpoint.h"
#include "treadle/nn/weights.h"

namespace treadle {

/// The tensors that a model asks a checkpoint for: each whole, once, and in its order. It reads and checks none.
std::vector<WeightRequest> list_weights(const Checkpoint& checkpoint);
/// Those of them that are the weights of linear layers which take adapters.
std::vector<WeightRequest> list_adaptable_weights(const Checkpoint& checkpoint);

}  // namespace treadle
