#include "treadle/devices/devices.h"

#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/base/format.h"

namespace treadle {

DeviceChoice open_device(const DeviceOptions& options) {
  if (options.device == "cuda" || options.device == "webgpu") {
    fail(ErrorKind::unsupported, "This build of Treadle has no {} backend. Use --device cpu.", options.device);
  }
  if (options.device != "auto" && options.device != "cpu") {
    fail(ErrorKind::invalid_argument, "\"{}\" is no device. Choose auto, cpu, cuda or webgpu.", options.device);
  }
  return {.backend = cpu::make_backend({.threads = options.threads}),
          .reason = options.device == "auto" ? "this build has no GPU backend" : ""};
}

}  // namespace treadle
