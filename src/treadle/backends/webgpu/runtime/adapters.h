#pragma once

#include <string>
#include <vector>

#include "treadle/backends/webgpu/runtime/api.h"

namespace treadle::webgpu {

struct Adapter {
  WGPUAdapter handle = nullptr;  // lasts as long as the process
  std::string name;
  WGPUAdapterType type = WGPUAdapterType_Unknown;
  uint32_t vendor = 0;
  uint32_t model = 0;
};

/// Vulkan's adapters: discrete cards first, and software last.
const std::vector<Adapter>& adapters();

/// What WebGPU does not tell, asked of Vulkan itself.
struct AdapterFacts {
  uint64_t free_bytes = 0;
  uint32_t subgroup_size = 0;
};

AdapterFacts facts_of(const Adapter& adapter);

}  // namespace treadle::webgpu
