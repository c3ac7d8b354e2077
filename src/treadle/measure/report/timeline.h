#pragma once

#include "treadle/base/json.h"
#include "treadle/measure/profile.h"

namespace treadle {

/// The profile's steps in Chrome's trace event format, which Perfetto opens: a track for each phase, on which the step
/// holds its layers and they hold their kernels. A backend reports durations alone, so the kernels lie end to end and
/// whatever else the step spent shows after them.
Json chrome_timeline(const Profile& profile);

}  // namespace treadle
