#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "treadle/core/backend.h"
#include "treadle/engine/options.h"

namespace treadle {

/// One run of one kernel.
struct KernelCall {
  /// The part of the model, the op, and the shapes and formats of its weights, or else the shape of its first input:
  /// "layer/projection [2048+256+256, 2048] q4_k+q6_k". Layers that are alike give the same name.
  std::string name;
  ScopeName scope;
  std::string arithmetic;  // as in Kernel
  Cost cost;
  double duration_ms = 0;
};

/// One step of the engine, kernel by kernel.
struct TimedStep {
  int64_t tokens = 0;
  int64_t sequences = 0;
  double duration_ms = 0;         // wall time
  std::vector<KernelCall> calls;  // in the order that they ran

  /// Must be called during the observer's callback, since a cost may depend on a tensor's values.
  static TimedStep of(const StepReport& report);

  /// The calls' total.
  double kernel_ms() const;
};

}  // namespace treadle
