#include "treadle/compress/scratch_path.h"

#include <random>

#include "treadle/base/format.h"

namespace treadle::compress {

ScratchPath::ScratchPath(const std::filesystem::path& folder) {
  std::random_device random;
  path_ = folder / formatted(".treadle-{:08x}{:08x}{:08x}", random(), random(), random());
}

ScratchPath::~ScratchPath() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace treadle::compress
