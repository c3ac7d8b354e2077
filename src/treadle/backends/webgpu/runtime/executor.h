#pragma once

#include "treadle/backends/webgpu/runtime/pipelines.h"

namespace treadle::webgpu {

/// Builds every pipeline and bind group at once. A run records them in one pass, and submits that; a long prompt's in
/// several. After a cache has grown, it first binds again.
class Executor final : public Executable {
 public:
  Executor(std::span<const Step> steps, Context& context, Pipelines& pipelines);

  void run() override;
  std::vector<double> run_timed() override;

 private:
  struct Launch {
    WGPUComputePipeline pipeline;
    Owned<WGPUBindGroup> bindings;
    uint32_t across;
    uint32_t down;
  };

  void bind();
  WGPUBindGroupEntry entry_of(const Dispatch::Binding& binding) const;
  Launch prepare(const Dispatch& dispatch, const Pipeline& pipeline, std::vector<uint32_t>& words) const;
  /// One pass of the steps from `first` up to `end`.
  void encode(WGPUCommandEncoder encoder, size_t first, size_t end, const WGPUComputePassTimestampWrites* marks) const;
  void time_on_device(size_t first, std::span<double> durations) const;

  Context& context_;
  std::vector<const Dispatch*> dispatches_;
  std::vector<const Pipeline*> pipelines_;  // of each
  uint64_t bound_at_ = 0;                   // the context's growths
  Owned<WGPUBuffer> parameters_;
  std::vector<Launch> launches_;
  std::vector<size_t> starts_ = {0};  // the first launch of each step, and the end
  std::vector<size_t> cuts_ = {0};    // the first step of each submission, and the end
};

}  // namespace treadle::webgpu
