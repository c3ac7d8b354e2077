#pragma once

#include "treadle/backends/cpu/kernel.h"

namespace treadle::cpu {

/// The kernel of the newest factory that accepts the node, or null.
std::unique_ptr<Kernel> find_kernel(const Node& node, const Routines& routines, int workers);

/// Calls `register_kernel` for each built-in kernel, once.
void register_built_in_kernels();

}  // namespace treadle::cpu
