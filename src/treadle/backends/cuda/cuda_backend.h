#pragma once

#include <memory>
#include <optional>
#include <string>

#include "treadle/core/backend.h"

namespace treadle::cuda {

struct Options {
  int device = 0;
  int threads = 0;            // on the host, for loading; 0 takes every core that the process may use
  uint64_t memory_limit = 0;  // bytes; 0 allows all that are free
  /// "sm80" forgoes Hopper's instructions and "sm90" demands them. Empty takes TREADLE_CUDA, or else the card's best.
  std::string instruction_set;
  bool deterministic = false;  // see Properties
};

/// Why this machine cannot compute on that device, as in "no NVIDIA driver is installed"; nothing if it can.
std::optional<std::string> why_unusable(int device = 0);

std::shared_ptr<Backend> make_backend(const Options& options = {});

}  // namespace treadle::cuda
