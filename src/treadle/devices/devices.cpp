#include "treadle/devices/devices.h"

#include <charconv>
#include <utility>

#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/backends/cuda/cuda_backend.h"
#include "treadle/base/format.h"

namespace treadle {

#ifndef TREADLE_HAS_CUDA
std::optional<std::string> cuda::why_unusable(int /*device*/) { return "this build has no CUDA backend"; }

std::shared_ptr<Backend> cuda::make_backend(const Options& /*options*/) {
  fail(ErrorKind::unsupported, "This build of Treadle has no cuda backend. Use --device cpu, or build with nvcc.");
}
#endif

namespace {

/// N for "cuda:N".
std::optional<int> cuda_index(std::string_view device) {
  if (device == "cuda") return 0;
  if (!device.starts_with("cuda:")) return std::nullopt;
  device.remove_prefix(5);
  int index = 0;
  const auto [end, error] = std::from_chars(device.begin(), device.end(), index);
  return error == std::errc() && end == device.end() && index >= 0 ? std::optional(index) : std::nullopt;
}

}  // namespace

DeviceChoice open_device(const DeviceOptions& options) {
  const auto gpu = [&](int index) {
    return cuda::make_backend({.device = index, .threads = options.threads, .memory_limit = options.gpu_memory});
  };
  if (const std::optional<int> index = cuda_index(options.device)) return {.backend = gpu(*index)};
  if (options.device == "cpu") return {.backend = cpu::make_backend({.threads = options.threads})};
  if (options.device == "webgpu") {
    fail(ErrorKind::unsupported, "This build of Treadle has no webgpu backend. Use --device cpu or cuda.");
  }
  if (options.device != "auto") {
    fail(ErrorKind::invalid_argument, "\"{}\" is no device. Choose auto, cpu, cuda, cuda:N or webgpu.", options.device);
  }
  if (std::optional<std::string> reason = cuda::why_unusable()) {
    return {.backend = cpu::make_backend({.threads = options.threads}), .reason = std::move(*reason)};
  }
  return {.backend = gpu(0), .reason = "auto prefers a GPU"};
}

}  // namespace treadle
