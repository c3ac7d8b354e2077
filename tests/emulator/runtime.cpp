#include <sys/mman.h>

#include <chrono>
#include <cstdlib>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "cuda_runtime.h"

using Work = std::function<void()>;

struct CUgraph_st {
  std::vector<Work> work;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {
  std::optional<CUgraph_st> capture;
};
struct CUevent_st {
  std::chrono::steady_clock::time_point time;
};

namespace {

constexpr size_t page_bytes = 4096;

struct Mapping {
  char* start;
  size_t bytes;
};

struct State {
  std::mutex mutex;
  std::map<void*, Mapping> mappings;
  size_t used_bytes = 0;
  std::map<const void*, size_t> shared_limits;
};

State& state() {
  static auto* instance = new State;  // a backend may outlive other statics
  return *instance;
}

cudaError_t enqueue(cudaStream_t stream, Work work) {
  if (stream != nullptr && stream->capture) {
    stream->capture->work.push_back(std::move(work));
  } else {
    work();
  }
  return cudaSuccess;
}

template <class T>
cudaError_t set(T* result, T value) {
  *result = value;
  return cudaSuccess;
}

template <class T>
cudaError_t destroy(T* object) {
  delete object;
  return cudaSuccess;
}

size_t shared_limit(const void* kernel) {
  const std::scoped_lock lock(state().mutex);
  return state().shared_limits.try_emplace(kernel, 48 << 10).first->second;
}

}  // namespace

cudaError_t emulator::launch(const cudaLaunchConfig_t& config, const void* kernel, void (*body)(const void*),
                             const void* closure, size_t closure_bytes) {
  const dim3 grid = config.gridDim;
  const size_t threads = size_t{config.blockDim.x} * config.blockDim.y * config.blockDim.z;
  if (threads == 0 || threads > 1024 || min(grid.x, min(grid.y, grid.z)) == 0 || grid.x > INT32_MAX ||
      max(grid.y, grid.z) > 65535 || config.dynamicSmemBytes > shared_limit(kernel)) {
    return cudaErrorInvalidConfiguration;
  }
  int cluster = 1;
  for (const cudaLaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    if (attribute.id == cudaLaunchAttributeClusterDimension) cluster = static_cast<int>(attribute.val.clusterDim.x);
  }
  if (cluster > most_cluster_blocks || grid.x % cluster != 0) return cudaErrorInvalidConfiguration;
  struct alignas(64) Line {
    char bytes[64];
  };
  std::vector<Line> copy(closure_bytes / sizeof(Line) + 1);
  std::memcpy(copy.data(), closure, closure_bytes);
  return enqueue(config.stream, [config, cluster, body, copy = std::move(copy)] {
    run_grid(config.gridDim, config.blockDim, cluster, config.dynamicSmemBytes, body, copy.data());
  });
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  if (static_cast<size_t>(value) > emulator::most_shared_bytes) return cudaErrorInvalidValue;
  const std::scoped_lock lock(state().mutex);
  return set<size_t>(&state().shared_limits[kernel], value);
}

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorInvalidConfiguration: return "invalid configuration argument";
    case cudaErrorInvalidDevice: return "invalid device ordinal";
    case cudaErrorStreamCaptureUnsupported: return "operation not permitted when stream is capturing";
    default: return "invalid argument";
  }
}

cudaError_t cudaGetDeviceCount(int* count) { return set(count, 1); }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {};
  if (const char* count = std::getenv("TREADLE_EMULATED_SMS")) properties->multiProcessorCount = std::atoi(count);
  return cudaSetDevice(device);
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  const std::scoped_lock lock(state().mutex);
  const size_t pages = (bytes + page_bytes - 1) / page_bytes * page_bytes;
  if (pages > cudaDeviceProp().totalGlobalMem - state().used_bytes) return cudaErrorMemoryAllocation;
  void* mapped = mmap(nullptr, pages + page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return cudaErrorMemoryAllocation;
  auto* start = static_cast<char*>(mapped);
  std::memset(start, -1, pages);
  mprotect(start + pages, page_bytes, PROT_NONE);
  *pointer = start + (pages - bytes) / 256 * 256;
  state().mappings[*pointer] = {start, pages};
  state().used_bytes += pages;
  return cudaSuccess;
}

cudaError_t cudaFree(void* pointer) {
  const std::scoped_lock lock(state().mutex);
  const auto entry = state().mappings.extract(pointer);
  if (!entry) return pointer == nullptr ? cudaSuccess : cudaErrorInvalidValue;
  munmap(entry.mapped().start, entry.mapped().bytes + page_bytes);
  state().used_bytes -= entry.mapped().bytes;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const std::scoped_lock lock(state().mutex);
  *total = cudaDeviceProp().totalGlobalMem;
  return set(free, *total - state().used_bytes);
}

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned /*flags*/) {
  return posix_memalign(pointer, page_bytes, bytes) == 0 ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFreeHost(void* pointer) {
  std::free(pointer);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/, cudaStream_t stream) {
  return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return enqueue(stream, [=] { std::memset(to, value, bytes); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) { return set(stream, new CUstream_st); }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return destroy(stream); }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return stream != nullptr && stream->capture ? cudaErrorStreamCaptureUnsupported : cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  if (stream->capture) return cudaErrorStreamCaptureUnsupported;
  stream->capture.emplace();
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  if (!stream->capture) return cudaErrorInvalidValue;
  *graph = new CUgraph_st(std::move(*stream->capture));
  stream->capture.reset();
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long /*flags*/) {
  return set(executable, new CUgraphExec_st{*graph});
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  for (const Work& work : executable->work) enqueue(stream, work);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return destroy(executable); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) { return set(event, new CUevent_st); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy(event); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return enqueue(stream, [event] { event->time = std::chrono::steady_clock::now(); });
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  return set(ms, std::chrono::duration<float, std::milli>(end->time - start->time).count());
}
