#pragma once

#include "treadle/core/op.h"

namespace treadle {

/// A contiguous `x` on `backend`: itself if it is there, and else a copy. Inside a capture the copy is a step, and ops
/// on that backend may follow it: the program becomes a chain of one-device segments.
Tensor transfer(const Tensor& x, Backend& backend);

bool is_transfer(const Node& node);

}  // namespace treadle
