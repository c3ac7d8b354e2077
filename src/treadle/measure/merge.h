#pragma once

#include <string>

#include "treadle/models/load.h"

namespace treadle {

/// Mean KL divergences for each token, in nats, from the model that runs with its adapter.
struct MergeDivergence {
  double merged = 0;  // what rounding the merged weights cost
  double base = 0;    // of the model without the adapter, which is all that the adapter changes
  int64_t tokens = 0;
};

/// Compares on a text that the adapted model samples itself, with a fixed seed. `options` names the one adapter.
MergeDivergence measure_merge(const std::string& base, const std::string& merged, LoadOptions options);

}  // namespace treadle
