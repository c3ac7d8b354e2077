#include "output_file.h"

#include "treadle/base/file.h"

namespace treadle::cli {

void require_writable(const std::string& path) {
  std::error_code ignored;  // opening the file reports it
  // A pipe's reader would take the closing of a trial file for the end.
  if (!path.empty() && !std::filesystem::is_fifo(path, ignored)) const AtomicFile trial(path);
}

}  // namespace treadle::cli
