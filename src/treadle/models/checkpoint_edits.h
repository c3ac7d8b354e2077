// What a family's adapters do to a checkpoint's list of tensors. None reads a weight.
#pragma once

#include <string_view>

#include "treadle/models/checkpoint.h"

namespace treadle {

/// `Checkpoint::add` for a tensor that is more than its entry.
void put_tensor(Checkpoint& checkpoint, const std::string& name, StoredTensor stored);

bool has_tensor_ending(const Checkpoint& checkpoint, std::string_view ending);

/// Replaces `part` in each name that holds it.
void rename_tensors(Checkpoint& checkpoint, std::string_view part, std::string_view replacement);

/// Each matrix whose name holds `part` becomes two, of its upper and its lower rows, named with those replacements.
void split_tensors(Checkpoint& checkpoint, std::string_view part, std::string_view upper, std::string_view lower);

/// For a converter that gave the same values other dimensions.
void restore_shape(StoredTensor& stored, const Shape& shape);

}  // namespace treadle
