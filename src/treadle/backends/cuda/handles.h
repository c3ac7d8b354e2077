// Owners of the CUDA runtime's objects.
#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <type_traits>

#include "treadle/backends/cuda/stream.h"

namespace treadle::cuda {

/// A destructor cannot throw. Releasing fails only after an error that sticks to the device, which every later call
/// reports.
template <auto release>
struct Releaser {
  template <class Handle>
  void operator()(Handle handle) const {
    static_cast<void>(release(handle));
  }
};

template <class Handle, cudaError_t (*release)(Handle)>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<release>>;

using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;
using GraphInstance = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;
/// Host memory that the device can address too.
using PinnedMemory = std::unique_ptr<std::byte, Releaser<cudaFreeHost>>;

inline OwnedStream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return OwnedStream(stream);
}

inline Event make_event(unsigned flags = cudaEventDisableTiming) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "create an event");
  return Event(event);
}

inline float milliseconds_between(const Event& start, const Event& end) {
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), "time its work");
  return milliseconds;
}

inline PinnedMemory allocate_pinned(size_t size) {
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, size, cudaHostAllocMapped), "pin host memory");
  return PinnedMemory(static_cast<std::byte*>(memory));
}

}  // namespace treadle::cuda
