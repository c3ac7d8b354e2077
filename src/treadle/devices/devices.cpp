#include "treadle/devices/devices.h"

#include <charconv>

#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/backends/cuda/cuda_backend.h"
#include "treadle/backends/webgpu/webgpu_backend.h"
#include "treadle/base/format.h"
#include "treadle/devices/matrix_bytes.h"

namespace treadle {

#ifndef TREADLE_HAS_CUDA
std::optional<std::string> cuda::why_unusable(int /*device*/) { return "this build has no CUDA backend"; }

std::shared_ptr<Backend> cuda::make_backend(const Options& /*options*/) {
  fail(ErrorKind::unsupported, "This build of Treadle has no cuda backend. Use --device cpu, or build with nvcc.");
}
#endif

#ifndef TREADLE_HAS_WEBGPU
std::optional<std::string> webgpu::why_unusable(const Options& /*options*/) {
  return "this build has no WebGPU backend";
}

std::shared_ptr<Backend> webgpu::make_backend(const Options& /*options*/) {
  fail(ErrorKind::unsupported,
       "This build of Treadle has no webgpu backend. Use --device cpu, or build with wgpu-native: see docs/webgpu.md.");
}

void webgpu::lose_device(Backend& /*backend*/, bool /*when_submitting*/) { make_backend(); }

int64_t webgpu::row_bytes(DType dtype, int64_t width) { return byte_size(dtype, width); }
#endif

namespace {

/// N for "KIND:N", and 0 for "KIND".
std::optional<int> index_of(std::string_view device, const std::string& kind) {
  if (device == kind) return 0;
  if (!device.starts_with(kind + ":")) return std::nullopt;
  device.remove_prefix(kind.size() + 1);
  int index = 0;
  const auto [end, error] = std::from_chars(device.begin(), device.end(), index);
  return error == std::errc() && end == device.end() && index >= 0 ? std::optional(index) : std::nullopt;
}

}  // namespace

DeviceChoice open_device(const DeviceOptions& options) {
  const auto gpu = [&](int index) {
    return cuda::make_backend({.device = index,
                               .threads = options.threads,
                               .memory_limit = options.gpu_memory,
                               .deterministic = options.deterministic});
  };
  if (const std::optional<int> index = index_of(options.device, "cuda")) return {.backend = gpu(*index)};
  if (options.device == "cpu") return {.backend = cpu::make_backend({.threads = options.threads})};
  webgpu::Options adapter = {.threads = options.threads, .memory_limit = options.gpu_memory};
  if (const std::optional<int> index = index_of(options.device, "webgpu")) {
    if (options.deterministic) {
      fail(ErrorKind::unsupported,
           "--deterministic is not implemented on {}, which picks kernels by batch size. Use --device cpu or cuda.",
           options.device);
    }
    adapter.adapter = *index;
    return {.backend = webgpu::make_backend(adapter)};
  }
  if (options.device != "auto") {
    fail(ErrorKind::invalid_argument, "\"{}\" is no device. Choose auto, cpu, cuda, cuda:N, webgpu or webgpu:N.",
         options.device);
  }
  const std::optional<std::string> no_cuda = cuda::why_unusable();
  if (!no_cuda) return {.backend = gpu(0), .reason = "auto prefers a GPU"};
  adapter.allows_software = false;
  if (const std::optional<std::string> no_webgpu =
          options.deterministic ? "--deterministic rules out WebGPU" : webgpu::why_unusable(adapter)) {
    return {.backend = cpu::make_backend({.threads = options.threads}), .reason = *no_cuda + ", and " + *no_webgpu};
  }
  return {.backend = webgpu::make_backend(adapter), .reason = "auto prefers a GPU, and " + *no_cuda};
}

int64_t matrix_bytes(const Backend& backend, DType dtype, const Shape& shape) {
  if (backend.name() != "webgpu") return byte_size(dtype, element_count(shape));
  return element_count({shape.begin(), shape.end() - 1}) * webgpu::row_bytes(dtype, shape.back());
}

}  // namespace treadle
