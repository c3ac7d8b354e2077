#pragma once

#include <optional>
#include <vector>

#include "treadle/core/op.h"

namespace treadle {

/// A kernel may have declined only because an input is strided. Its composite cannot read a private layout, and rounds
/// differently, which would tell one token's slice (contiguous) from a batch's. So where an input is strided this runs
/// the op again on contiguous copies; otherwise it does nothing. An input that the op writes must be contiguous.
std::optional<std::vector<Tensor>> retry_contiguous(const Node& node);

}  // namespace treadle
