#include "treadle/compress/scratch_folder.h"

#include <random>

#include "treadle/base/format.h"

namespace treadle::compress {

ScratchFolder::ScratchFolder(const std::filesystem::path& parent) {
  std::random_device random;
  std::error_code error;
  do {
    path_ = parent / formatted(".treadle-{:08x}", random());
  } while (!std::filesystem::create_directories(path_, error) && !error);
  if (error) fail(ErrorKind::io, "Cannot make a folder in {}: {}.", parent.string(), error.message());
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace treadle::compress
