#include <cuda_runtime.h>

#include <map>
#include <mutex>
#include <utility>

#include "treadle/backends/cuda/stream.h"
#include "treadle/base/format.h"

namespace treadle::cuda {

void check(int status, const char* action) {
  const auto error = static_cast<cudaError_t>(status);
  if (error == cudaSuccess) return;
  cudaGetLastError();  // or a later call would return it again
  fail(error == cudaErrorMemoryAllocation ? ErrorKind::limit : ErrorKind::io, "CUDA could not {}: {}.", action,
       cudaGetErrorString(error));
}

void allow_shared_bytes(const void* kernel, size_t bytes, const Stream& stream) {
  static std::mutex mutex;
  static std::map<std::pair<const void*, int>, size_t> limits;
  const std::scoped_lock lock(mutex);
  const auto [entry, is_new] = limits.try_emplace({kernel, stream.device});
  // Left to itself, the driver gives each kernel its own division of shared memory and L1, and kernels that overlap
  // then wait for a multiprocessor to empty.
  if (is_new) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, 100), "divide shared memory");
  }
  size_t& limit = entry->second;
  if (bytes <= limit) return;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(bytes)),
        "give a kernel its shared memory");
  limit = bytes;
}

}  // namespace treadle::cuda
