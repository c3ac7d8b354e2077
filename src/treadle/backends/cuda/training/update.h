#pragma once

#include <span>

#include "treadle/backends/cuda/kernel.h"

namespace treadle::cuda {

/// Adds the launches for dense nodes that are all of "accumulate", "sum_of_squares" or "adamw_step", and that do not
/// depend on one another.
void add_updates(std::span<const Node> nodes, Kernel& kernel);

}  // namespace treadle::cuda
