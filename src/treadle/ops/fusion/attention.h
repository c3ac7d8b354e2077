#pragma once

#include <span>
#include <vector>

#include "treadle/core/backend.h"

namespace treadle {

/// Joins each attention with the cache write, the RoPE and the head norms just before it into one `write_and_attend`,
/// where the backend has a kernel for the whole. The batch must be of the kind that that op describes.
void fuse_attention(std::vector<Step>& steps, std::span<const Tensor> kept, Backend& backend);

}  // namespace treadle
