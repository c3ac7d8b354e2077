#pragma once

#include <span>
#include <vector>

#include "treadle/core/backend.h"

namespace treadle {

/// Joins each run of linear layers that share an input into one `projection`, together with the norm before it and
/// the activation and residual add after it. A part stays apart where its result is needed elsewhere or is in `kept`,
/// or where the backend has no kernel for the whole.
void fuse_projections(std::vector<Step>& steps, std::span<const Tensor> kept, Backend& backend);

}  // namespace treadle
