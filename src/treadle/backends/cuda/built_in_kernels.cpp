#include <mutex>

#include "treadle/backends/cuda/kernel_table.h"

namespace treadle::cuda {

// Each is defined in the file that has its op's name and folder.
using Factory = bool(const Node&, Kernel&);

void register_built_in_kernels() {
  static std::recursive_mutex mutex;  // register_kernel calls back
  static bool started = false;
  const std::scoped_lock lock(mutex);
  if (started) return;
  started = true;
}

}  // namespace treadle::cuda
