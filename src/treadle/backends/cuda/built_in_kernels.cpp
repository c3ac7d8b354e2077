#include <mutex>

#include "treadle/backends/cuda/kernel_table.h"

namespace treadle::cuda {

// Each is defined in the file that has its op's name and folder.
using Factory = bool(const Node&, Kernel&);
Factory cast_blocks_kernel, embedding_kernel, projection_kernel;

void register_built_in_kernels() {
  static std::recursive_mutex mutex;  // register_kernel calls back
  static bool started = false;
  const std::scoped_lock lock(mutex);
  if (started) return;
  started = true;

  register_kernel("copy", cast_blocks_kernel);
  register_kernel("embedding", embedding_kernel);
  register_kernel("linear", projection_kernel);
  register_kernel("projection", projection_kernel);
}

}  // namespace treadle::cuda
