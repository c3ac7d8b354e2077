#pragma once

#include <memory>
#include <string>

#include "treadle/models/checkpoint.h"
#include "treadle/models/load.h"
#include "treadle/models/split.h"

namespace treadle {

/// Where a model will lie, and how long its sequences may be.
struct Placement {
  std::shared_ptr<Backend> backend;
  std::shared_ptr<Backend> overflow;  // holds what `split` has moved
  Split split;
  int64_t context = 0;
  DType kv_type = DType::f16;
};

/// Checks and measures every weight without reading one. A model that cannot fit is an error that gives the sizes.
Placement place_model(const std::string& name, const Checkpoint& checkpoint, const DeviceChoice& device,
                      const LoadOptions& options, uint64_t adapter_bytes = 0);

}  // namespace treadle
