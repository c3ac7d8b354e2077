#pragma once

#include <span>
#include <vector>

#include "treadle/backends/cuda/kernel.h"

namespace treadle::cuda {

/// Rewrites a pass that was recorded in f32 under `Bf16Compute`, so that what lies between its products is bf16, and
/// the products do what follows them.
void fuse_training(std::vector<Step>& steps, std::span<const Tensor> kept, Device& device);

/// Lets the last of neighbouring steps of an optimizer do the work of all, in few launches.
void batch_updates(std::vector<Step>& steps, Device& device);

}  // namespace treadle::cuda
