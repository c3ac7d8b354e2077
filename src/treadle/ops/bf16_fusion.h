#pragma once

#include <span>
#include <vector>

#include "treadle/core/backend.h"

namespace treadle {

/// Rounds each f32 matrix once, so that a backward pass keeps the forward pass's bf16 copy and not the original, and
/// lets a "bf16_product" do the add that alone reads it.
void fuse_bf16_products(std::vector<Step>& steps, std::span<const Tensor> kept, Backend& backend);

}  // namespace treadle
