#pragma once

#include <span>
#include <vector>

#include "treadle/core/backend.h"

namespace treadle {

/// Joins each "gated_delta" with the convolution before it, where the backend has a kernel for "convolved_delta".
void fuse_deltas(std::vector<Step>& steps, std::span<const Tensor> kept, Backend& backend);

}  // namespace treadle
