#pragma once

#include <memory>
#include <string>

#include "treadle/core/backend.h"

namespace treadle {

struct DeviceOptions {
  std::string device = "auto";  // auto, cpu, cuda, cuda:N or webgpu
  int threads = 0;              // 0 takes every core that the process may use
  uint64_t gpu_memory = 0;      // the most bytes to use on a GPU; 0 allows all that are free
  /// Gives a token the same logits in every batch. The CPU always does, CUDA at some cost, and WebGPU cannot.
  bool deterministic = false;
};

struct DeviceChoice {
  std::shared_ptr<Backend> backend;
  std::string reason;  // why `auto` took it; empty where the device was named
};

/// A device that is named but cannot be used is an error, never another device.
DeviceChoice open_device(const DeviceOptions& options = {});

}  // namespace treadle
