#pragma once

#include <memory>
#include <string>

#include "treadle/core/backend.h"

namespace treadle {

struct DeviceOptions {
  std::string device = "auto";  // auto, cpu, cuda or webgpu
  int threads = 0;              // 0 takes every core that the process may use
};

struct DeviceChoice {
  std::shared_ptr<Backend> backend;
  std::string reason;  // why `auto` took it; empty where the device was named
};

/// A device that is named but cannot be used is an error, never another device.
DeviceChoice open_device(const DeviceOptions& options = {});

}  // namespace treadle
