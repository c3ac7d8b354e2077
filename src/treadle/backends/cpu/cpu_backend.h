#pragma once

#include <memory>
#include <string>
#include <vector>

#include "treadle/core/backend.h"

namespace treadle::cpu {

struct Options {
  int threads = 0;              // 0 takes every core that the process may use
  std::string instruction_set;  // empty takes TREADLE_CPU, or else the best that the machine has
  /// Declines every composite op and keeps every layout plain, so that composites run as they are written.
  bool primitives_only = false;
};

std::shared_ptr<Backend> make_backend(const Options& options = {});

/// The instruction sets that this machine runs, from "portable" to the best.
std::vector<std::string> instruction_sets();

}  // namespace treadle::cpu
