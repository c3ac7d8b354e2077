#pragma once

#include <cuda_runtime.h>

#include "treadle/backends/cuda/stream.h"

namespace treadle::cuda {

struct LaunchShape {
  dim3 grid;
  dim3 block;
  size_t shared_bytes = 0;  // dynamic
  /// On Hopper, lets the kernel start while the one before it still runs. Every block must then call
  /// ptx::wait_for_previous_kernel before it ends, writes global memory or reads anything but weights.
  bool overlap = false;
  /// Blocks that follow each other along x and run together, from sm_90 on. It divides the grid's width.
  int cluster = 1;
};

/// Queues a kernel, or nothing for an empty grid.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const LaunchShape& shape, const Stream& stream,
            const Arguments&... arguments) {
  if (shape.grid.x == 0 || shape.grid.y == 0 || shape.grid.z == 0) return;
  if (shape.shared_bytes > 0 || shape.overlap)
    allow_shared_bytes(reinterpret_cast<const void*>(kernel), shape.shared_bytes, stream);
  cudaLaunchAttribute attributes[2] = {};
  cudaLaunchConfig_t config = {};
  config.gridDim = shape.grid;
  config.blockDim = shape.block;
  config.dynamicSmemBytes = shape.shared_bytes;
  config.stream = stream.handle;
  config.attrs = attributes;
  if (shape.overlap && stream.properties.hopper) {
    cudaLaunchAttribute& overlap = attributes[config.numAttrs++];
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
  }
  if (shape.cluster > 1) {
    cudaLaunchAttribute& cluster = attributes[config.numAttrs++];
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim = {static_cast<unsigned>(shape.cluster), 1, 1};
  }
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launch a kernel");
}

/// Makes the next call that waits for the device throw the fault's message. The kernel must still stay in bounds.
__device__ inline void report(const Fault& fault, int64_t value, int64_t limit = 0) {
  fault.record->value = value;
  fault.record->limit = limit;
  fault.record->message = fault.message;
}

}  // namespace treadle::cuda
