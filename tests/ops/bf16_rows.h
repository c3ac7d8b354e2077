#pragma once

#include "ops/harness.h"

namespace treadle::testing {

/// Adds each row again under `Bf16Compute`, with this tolerance wherever that rounds.
void repeat_in_bf16(Rows& rows, double gpu_tolerance);

}  // namespace treadle::testing
