#pragma once

#include <span>
#include <vector>

#include "treadle/core/backend.h"

namespace treadle {

/// Joins each router, its routing and its experts into one `mixture`, together with the RMS norm before them and the
/// residual add after them, where the backend has a kernel for that. It goes before `fuse_projections`.
void fuse_mixtures(std::vector<Step>& steps, std::span<const Tensor> kept, Backend& backend);

}  // namespace treadle
