#pragma once

#include <string_view>
#include <utility>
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

/// Each metadata key with the bytes of its type and its value, which lie in the file.
using EncodedValues = std::vector<std::pair<std::string_view, std::string_view>>;
EncodedValues read_encoded_values(const WeightFile& file);

}  // namespace treadle::io
