#include "treadle/models/saving/staged_folder.h"

#include <utility>

#include "treadle/base/format.h"

namespace treadle {

namespace {

void make_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail(ErrorKind::io, "Cannot make the folder {}: {}.", folder.string(), error.message());
}

}  // namespace

StagedFolder::StagedFolder(std::filesystem::path folder) : folder_(std::move(folder)) { make_folder(folder_); }

AtomicFile& StagedFolder::add(std::string_view name) {
  make_folder((folder_ / name).parent_path());
  return files_.emplace_back(folder_ / name);
}

void StagedFolder::commit() {
  for (AtomicFile& file : files_) file.commit();
}

}  // namespace treadle
