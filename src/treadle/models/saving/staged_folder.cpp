#include "treadle/models/saving/staged_folder.h"

#include <utility>

#include "treadle/base/format.h"

namespace treadle {

StagedFolder::StagedFolder(std::filesystem::path folder) : folder_(std::move(folder)) {
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  if (error) fail(ErrorKind::io, "Cannot make the folder {}: {}.", folder_.string(), error.message());
}

void StagedFolder::commit() {
  for (AtomicFile& file : files_) file.commit();
}

}  // namespace treadle
