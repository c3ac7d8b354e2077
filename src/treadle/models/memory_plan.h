#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "treadle/base/progress.h"
#include "treadle/nn/model.h"

namespace treadle {

/// What a model needs, and what its device has.
struct MemoryPlan {
  static constexpr uint64_t work_bytes = uint64_t{100} << 20;  // activations, logits and the engine's tables
  static constexpr int64_t least_default_context = 256;
  static constexpr uint64_t state_slots = 14;  // what the engine sets aside for one sequence of a recurrent model

  std::string model;   // for messages
  std::string device;  // for messages
  uint64_t free_bytes = 0;
  uint64_t weight_bytes = 0;
  std::optional<DType> quantize;
  std::vector<CacheSpec> caches;
  uint64_t state_bytes = 0;  // of one sequence, in all recurrent layers
  DType kv_type = DType::f16;
  int64_t trained_length = 0;   // 0 is no limit
  bool extends = false;         // whether a context that the user names may pass it
  uint64_t overhead_bytes = 0;  // that this device needs beside `work_bytes`
  bool could_split = false;     // for messages: whether --device auto would move weights to the CPU

  /// By how many bytes the device is too small for that context, or 0.
  uint64_t shortfall(int64_t context) const;
  /// `requested`, or for 0 the largest context that fits. One that is too long, or cannot fit, is an error.
  int64_t choose_context(int64_t requested, const Reporter& reporter) const;
};

}  // namespace treadle
