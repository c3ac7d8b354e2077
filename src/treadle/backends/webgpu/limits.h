#pragma once

#include "treadle/backends/webgpu/kernel.h"

namespace treadle::webgpu {

DeviceLimits measure_limits(Backend& backend, const Properties& properties);

}  // namespace treadle::webgpu
