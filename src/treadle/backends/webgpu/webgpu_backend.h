#pragma once

#include <memory>
#include <optional>
#include <string>

#include "treadle/core/backend.h"

namespace treadle::webgpu {

struct Options {
  int adapter = 0;            // discrete cards come first, and software last
  int threads = 0;            // on the host, for loading; 0 takes every core that the process may use
  uint64_t memory_limit = 0;  // bytes; 0 allows all that are free
  /// Forgoes every optional feature, as TREADLE_WEBGPU=baseline does: all arithmetic is then f32, in standard WGSL.
  bool baseline = false;
  /// Bytes. Weights and caches are split as if the adapter could bind no more; 0 takes its own limit.
  uint64_t binding_limit = 0;
  bool allows_software = true;
};

/// Why this machine cannot compute on that adapter, as in "Vulkan finds no adapter"; nothing if it can.
std::optional<std::string> why_unusable(const Options& options = {});

std::shared_ptr<Backend> make_backend(const Options& options = {});

/// Ends the backend's device as a reset of the driver would, so that a program can rehearse that error: at once,
/// or within the next submission.
void lose_device(Backend& backend, bool when_submitting = false);

/// Of one repacked row of a matrix.
int64_t row_bytes(DType dtype, int64_t width);

}  // namespace treadle::webgpu
