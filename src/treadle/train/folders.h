#pragma once

#include <filesystem>

namespace treadle::train {

void make_folder(const std::filesystem::path& folder);

/// Removes the halves of `file` that killed processes left beside it. Nobody may be writing it.
void remove_leftovers(const std::filesystem::path& file);

}  // namespace treadle::train
