#pragma once

#include "treadle/backends/cuda/device.h"
#include "treadle/core/peers.h"

namespace treadle::cuda {

/// Opens libnccl.so.2, or what TREADLE_NCCL_LIBRARY names. Each rank needs a card of its own.
std::unique_ptr<Peers> join_nccl(Device& device, const PeerOptions& options);

}  // namespace treadle::cuda
