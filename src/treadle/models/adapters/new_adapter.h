#pragma once

#include <cstdint>
#include <string>

#include "treadle/models/adapters/adapter.h"
#include "treadle/models/checkpoint.h"

namespace treadle {

/// A LoRA that changes nothing yet, on every linear layer of the blocks, with twice the rank as alpha.
Adapter new_adapter(const std::string& model, const Checkpoint& checkpoint, int64_t rank, uint64_t seed);

/// Gives an adapter, such as one from a GGUF file, the paths and settings with which PEFT loads it.
void state_for_peft(Adapter& adapter, const std::string& model, const Checkpoint& checkpoint);

}  // namespace treadle
