#pragma once

#include <map>

#include "treadle/backends/webgpu/kernel.h"
#include "treadle/backends/webgpu/runtime/context.h"

namespace treadle::webgpu {

/// Its bindings are the dispatch's own, then the fault record if it reports any, and last the parameters.
struct Pipeline {
  Owned<WGPUBindGroupLayout> layout;
  Owned<WGPUComputePipeline> handle;
};

/// The shaders that a device has compiled.
class Pipelines {
 public:
  explicit Pipelines(const Context& context) : context_(context) {}

  const Pipeline& find(const Dispatch& dispatch);

 private:
  static std::string declarations_of(const Dispatch& dispatch);
  Pipeline compile(const Dispatch& dispatch, const std::string& declarations) const;

  const Context& context_;
  std::mutex mutex_;
  std::map<std::string, Pipeline> compiled_;
};

}  // namespace treadle::webgpu
