#include "treadle/models/saving/staged_folder.h"

#include <utility>

#include "treadle/base/folders.h"

namespace treadle {

StagedFolder::StagedFolder(std::filesystem::path folder) : folder_(std::move(folder)) { make_folder(folder_); }

AtomicFile& StagedFolder::add(std::string_view name) {
  make_folder((folder_ / name).parent_path());
  return files_.emplace_back(folder_ / name);
}

void StagedFolder::commit() {
  for (AtomicFile& file : files_) file.commit();
}

}  // namespace treadle
