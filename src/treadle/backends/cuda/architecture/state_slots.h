// What the recurrent kernels' factories share.
#pragma once

#include <functional>

#include "treadle/backends/cuda/architecture/recurrent_arguments.h"
#include "treadle/backends/cuda/kernel.h"

namespace treadle::cuda {

/// Gives a node's table once its tensors have memory.
std::function<SlotTable()> slot_table(const Node& node, const Kernel& kernel);

/// A scan's arguments, without any pointer.
ScanArguments scan_sizes(const Node& node, int64_t key_heads);

/// Adds the launches of a scan, or declines it. `describe` adds to the arguments what only its own op knows.
bool add_scan(const Node& node, Kernel& kernel, int64_t key_heads, std::function<void(ScanArguments&)> describe);

}  // namespace treadle::cuda
