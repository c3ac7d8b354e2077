#pragma once

#include <vector>

#include "treadle/models/architecture.h"

namespace treadle::families {

Architecture gpt2();
Architecture llama();
Architecture ministral();
Architecture mistral();
Architecture qwen2();
Architecture qwen3();

/// What the registry starts with.
inline std::vector<Architecture> built_in() { return {gpt2(), llama(), ministral(), mistral(), qwen2(), qwen3()}; }

}  // namespace treadle::families
