#pragma once

#include <vector>

#include "treadle/base/json.h"
#include "treadle/io/weight_file.h"

namespace treadle::io {

struct GgufHeader {
  Json metadata;
  std::vector<TensorEntry> tensors;
};

/// The checked header of one file, which may be a part of a split model.
GgufHeader read_gguf_header(const WeightFile& file);

}  // namespace treadle::io
