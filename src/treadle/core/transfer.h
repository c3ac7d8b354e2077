#pragma once

#include "treadle/core/op.h"

namespace treadle {

/// A contiguous `x` on `backend`: itself if it is there, and else a copy. Inside a capture the copy is a step, and ops
/// on that backend may follow it: the program becomes a chain of one-device segments.
Tensor transfer(const Tensor& x, Backend& backend);

/// `copy`, which has x's values on some backend, taped so that its gradient returns to x's.
Tensor taped_transfer(const Tensor& x, Tensor copy);

bool is_transfer(const Node& node);

}  // namespace treadle
