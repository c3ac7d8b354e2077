#pragma once

#include <cstdint>
#include <string>

#include "treadle/models/adapters/adapter.h"
#include "treadle/models/checkpoint.h"

namespace treadle {

/// A LoRA that changes nothing yet, on every linear layer of the blocks, with twice the rank as alpha.
Adapter new_adapter(const std::string& model, const Checkpoint& checkpoint, int64_t rank, uint64_t seed);

}  // namespace treadle
