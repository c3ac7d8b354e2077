#pragma once

#include "treadle/backends/cuda/device.h"

namespace treadle::cuda {

/// The arithmetic is "f32", and "f16" and "int8" on tensor cores by `mma.sync`.
DeviceLimits measure_limits(Device& device);

}  // namespace treadle::cuda
