#pragma once

#include <map>

#include "treadle/backends/webgpu/kernel.h"
#include "treadle/backends/webgpu/runtime/context.h"
#include "treadle/base/thread_pool.h"

namespace treadle::webgpu {

/// Its bindings are the dispatch's own, then the fault record if it reports any, and last the parameters.
struct Pipeline {
  Owned<WGPUBindGroupLayout> layout;
  Owned<WGPUComputePipeline> handle;
};

/// The shaders that a device has compiled.
class Pipelines {
 public:
  Pipelines(Context& context, ThreadPool& threads) : context_(context), threads_(threads) {}

  /// The members of `p` after the walk. The first two are the groups: all, and those in one row.
  static std::vector<uint32_t> numbers_of(const Dispatch& dispatch, Context& context);

  /// One for each dispatch. Those that are new are compiled side by side.
  std::vector<const Pipeline*> find(const std::vector<const Dispatch*>& dispatches);

 private:
  struct Entry {
    std::mutex mutex;
    Pipeline pipeline;
    std::atomic<bool> is_ready = false;
  };

  std::string declarations_of(const Dispatch& dispatch) const;
  Pipeline compile(const Dispatch& dispatch, const std::string& declarations) const;

  Context& context_;
  ThreadPool& threads_;
  std::mutex mutex_;
  std::map<std::string, Entry> entries_;  // by their declarations
};

}  // namespace treadle::webgpu
