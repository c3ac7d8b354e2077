// Calls that the runtime lacks are looked up through it, so nothing links the driver. The driver numbers its errors as
// the runtime does, so `check` serves both.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>

#include "treadle/backends/cuda/stream.h"
#include "treadle/base/format.h"

namespace treadle::cuda {

template <class Function>
Function* find_in_driver(const char* name) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  check(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault), "search its driver");
#else
  check(cudaGetDriverEntryPoint(name, &function, cudaEnableDefault), "search its driver");
#endif
  if (function == nullptr) fail(ErrorKind::unsupported, "The NVIDIA driver lacks {}. Update it.", name);
  return reinterpret_cast<Function*>(function);
}

}  // namespace treadle::cuda
