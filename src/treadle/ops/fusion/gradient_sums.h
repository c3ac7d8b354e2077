#pragma once

#include <span>
#include <vector>

#include "treadle/core/backend.h"

namespace treadle {

/// Joins each `linear_input_gradient` with the add after it, by which the tape sums the gradients of a shared input.
void fuse_gradient_sums(std::vector<Step>& steps, std::span<const Tensor> kept, Backend& backend);

}  // namespace treadle
