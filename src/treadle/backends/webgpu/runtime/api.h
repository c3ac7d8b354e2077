// wgpu-native, opened when it is first needed, so that the binary starts without it.
#pragma once

#include <wgpu.h>

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

namespace treadle::webgpu {

// clang-format off
#define TREADLE_WEBGPU_FUNCTIONS(F)                                                                                   \
  F(AdapterGetInfo) F(AdapterGetLimits) F(AdapterHasFeature) F(AdapterInfoFreeMembers) F(AdapterRequestDevice)        \
  F(BindGroupLayoutRelease) F(BindGroupRelease) F(BufferGetConstMappedRange) F(BufferMapAsync) F(BufferRelease)       \
  F(BufferUnmap) F(CommandBufferRelease) F(CommandEncoderBeginComputePass) F(CommandEncoderCopyBufferToBuffer)        \
  F(CommandEncoderFinish) F(CommandEncoderRelease) F(CommandEncoderResolveQuerySet)                                   \
  F(ComputePassEncoderDispatchWorkgroups) F(ComputePassEncoderEnd) F(ComputePassEncoderRelease)                       \
  F(ComputePassEncoderSetBindGroup) F(ComputePassEncoderSetPipeline) F(ComputePipelineRelease) F(CreateInstance)      \
  F(DeviceCreateBindGroup) F(DeviceCreateBindGroupLayout) F(DeviceCreateBuffer) F(DeviceCreateCommandEncoder)         \
  F(DeviceCreateComputePipeline) F(DeviceCreatePipelineLayout) F(DeviceCreateQuerySet) F(DeviceCreateShaderModule)    \
  F(DeviceDestroy) F(DeviceGetQueue) F(DevicePoll) F(DeviceRelease) F(GetVersion) F(InstanceEnumerateAdapters)        \
  F(PipelineLayoutRelease) F(QuerySetRelease) F(QueueGetTimestampPeriod) F(QueueRelease) F(QueueSubmitForIndex)       \
  F(QueueWriteBuffer) F(ShaderModuleRelease) F(BufferDestroy)
// clang-format on

/// `api().BufferUnmap` is `wgpuBufferUnmap`.
struct Api {
#define TREADLE_WEBGPU_MEMBER(name) decltype(&wgpu##name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  TREADLE_WEBGPU_FUNCTIONS(TREADLE_WEBGPU_MEMBER)
#undef TREADLE_WEBGPU_MEMBER
};

/// Throws where the library is missing or of another version.
const Api& api();

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

inline WGPUStringView view_of(std::string_view text) { return {text.data(), text.size()}; }

inline std::string text_of(WGPUStringView view) {
  if (view.data == nullptr) return "";
  return view.length == WGPU_STRLEN ? std::string(view.data) : std::string(view.data, view.length);
}

}  // namespace treadle::webgpu
