#pragma once

#include "treadle/backends/cpu/routines.h"
#include "treadle/base/thread_pool.h"
#include "treadle/core/backend.h"

namespace treadle::cpu {

/// The best of several runs of loops that only read memory, or only multiply and add.
DeviceLimits measure_limits(const Routines& routines, ThreadPool& pool);

}  // namespace treadle::cpu
