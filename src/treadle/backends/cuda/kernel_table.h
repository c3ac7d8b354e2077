#pragma once

#include <memory>

#include "treadle/backends/cuda/kernel.h"

namespace treadle::cuda {

void register_built_in_kernels();

/// Null where no factory takes the node.
std::unique_ptr<Kernel> find_kernel(const Node& node, Device& device);

}  // namespace treadle::cuda
