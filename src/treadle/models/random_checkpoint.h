#pragma once

#include <cstdint>
#include <filesystem>

#include "treadle/models/checkpoint.h"

namespace treadle {

/// The f32 weights of an untrained model, drawn when they are loaded. Each depends only on the seed and its name.
Checkpoint random_checkpoint(const std::filesystem::path& config_file, uint64_t seed);

}  // namespace treadle
