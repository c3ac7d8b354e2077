// All that a run needs to go on, in one safetensors file that is replaced atomically.
#pragma once

#include <filesystem>
#include <vector>

#include "treadle/optim/optimizer.h"
#include "treadle/train/history.h"

namespace treadle::train {

/// It lies in the file as the JSON text of the u8 tensor "run". The order of the data follows from the settings.
struct RunState {
  Json settings;
  Json arithmetic;  // what only changes rounding, such as the number of ranks
  History history;  // its length is the number of updates
};

/// The parameters and the optimizer's state, under their names in a checkpoint.
std::vector<optim::NamedTensor> checkpoint_tensors(const optim::Optimizer& optimizer);

void save_checkpoint(const std::filesystem::path& path, const RunState& state, const optim::Optimizer& optimizer);

/// Overwrites the parameters and the optimizer's state. Settings other than `settings` are an error that lists them.
RunState load_checkpoint(const std::filesystem::path& path, const Json& settings, const optim::Optimizer& optimizer);

}  // namespace treadle::train
