// Checkpoints in AWQ, GPTQ, bitsandbytes' NF4 and FP8, seen as plain ones whose matrices are in block formats.
#pragma once

#include <string_view>
#include <vector>

#include "treadle/models/checkpoint.h"

namespace treadle {

/// A file's tensors, with those of each quantized module as one weight. Any other scheme or variant than those, or than
/// the family's `own`, is refused by name. It reads no codes.
std::vector<StoredTensor> gather_packed_tensors(const TensorFile& file, const ModelConfig& config,
                                                std::string_view own = "");

/// For writing a model without a stated format: refuses one with a packed matrix, unless that is in q4_0 or q8_0 as it
/// stands and the container `holds_blocks`.
void refuse_packed_tensors(const Checkpoint& checkpoint, bool holds_blocks);

}  // namespace treadle
