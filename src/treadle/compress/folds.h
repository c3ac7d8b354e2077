// Where a scale for each channel of an input can be undone in a neighbouring weight, so that the model stays the same.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "treadle/compress/script.h"

namespace treadle::compress {

/// Whatever multiplies the input gets its columns multiplied by the scales, and one of these is divided by them.
struct Fold {
  std::vector<std::string> vectors;  // the weight of the norm that makes the input, and its bias
  const Matrix* rows = nullptr;      // the up projection of a gated MLP
};

/// By the input's leader, from a forward script.
std::map<const Matrix*, Fold> find_folds(const LazyModel& model, const Script& script);

}  // namespace treadle::compress
