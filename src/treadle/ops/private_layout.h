#pragma once

#include <optional>
#include <vector>

#include "treadle/core/op.h"

namespace treadle {

/// A composite cannot read a private layout, and the kernel that can may have declined only because another input is
/// strided. In that case this runs the op again on contiguous copies; otherwise it does nothing.
std::optional<std::vector<Tensor>> retry_contiguous(const Node& node);

}  // namespace treadle
