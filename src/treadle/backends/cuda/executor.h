#pragma once

#include <memory>
#include <span>

#include "treadle/backends/cuda/device.h"

namespace treadle::cuda {

/// The first run launches each kernel, since many programs run only once. Later runs replay them as one graph.
std::unique_ptr<Executable> make_executor(std::span<const Step> steps, Device& device);

}  // namespace treadle::cuda
