// What a conversion must not write over. Writing follows links and makes missing folders, so these checks do likewise.
#pragma once

#include <filesystem>

#include "treadle/models/checkpoint.h"
#include "treadle/models/location.h"

namespace treadle {

/// Refuses an output that is a file or the folder of the model or the adapter, or a folder that shares a file with
/// them.
void protect_inputs(const Checkpoint& checkpoint, const Location& location, const std::filesystem::path& adapter,
                    const std::filesystem::path& output);

/// Refuses a folder that holds a model.
void require_no_model(const std::filesystem::path& output);

}  // namespace treadle
