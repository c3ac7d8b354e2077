#pragma once

#include "treadle/models/config.h"

namespace treadle {

/// 1e-05 for the f32 that a double shows as 9.999999747378752e-06.
Json shortest(double value);

/// transformers' config.json for a configuration that was read from GGUF. Refuses what that cannot state.
Json folder_config(const ModelConfig& config);

}  // namespace treadle
