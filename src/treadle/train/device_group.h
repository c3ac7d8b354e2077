#pragma once

#include "treadle/core/backend.h"
#include "treadle/train/group.h"

namespace treadle::train {

/// The same ranks, whose tensors on `backend` are summed between the devices where that backend can: by NCCL on CUDA.
std::shared_ptr<Group> on_devices(std::shared_ptr<Group> hosts, Backend& backend);

}  // namespace treadle::train
