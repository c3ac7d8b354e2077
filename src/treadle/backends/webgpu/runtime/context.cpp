#include "treadle/backends/webgpu/runtime/context.h"

#include <algorithm>
#include <utility>

#include "treadle/backends/webgpu/runtime/abort_guard.h"
#include "treadle/base/format.h"

namespace treadle::webgpu {
namespace {

struct Complaint {
  WGPUErrorType type = WGPUErrorType_NoError;
  std::string message;
};

/// The library complains during the call that failed, on the caller's thread.
Complaint& complaint() {
  thread_local Complaint first;
  return first;
}

void note_error(const WGPUDevice* /*device*/, WGPUErrorType type, WGPUStringView message, void* /*unused*/,
                void* /*unused*/) {
  if (complaint().type == WGPUErrorType_NoError) complaint() = {type, text_of(message)};
}

/// The library's messages are indented over several lines.
std::string on_one_line(std::string text) {
  std::ranges::replace(text, '\n', ' ');
  text.erase(std::unique(text.begin(), text.end(), [](char a, char b) { return a == ' ' && b == ' '; }), text.end());
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

}  // namespace

Context::Context(const Adapter& adapter, const Options& options) {
  api().AdapterGetLimits(adapter.handle, &limits_);
  const AdapterFacts facts = facts_of(adapter);
  capacity_ = options.memory_limit > 0 ? std::min(options.memory_limit, facts.free_bytes) : facts.free_bytes;
  const auto offers = [&](auto feature) {
    return !options.baseline && api().AdapterHasFeature(adapter.handle, static_cast<WGPUFeatureName>(feature)) != 0;
  };
  // Shaders count bytes in 32 bits.
  const uint64_t asked = options.binding_limit > 0 ? options.binding_limit : INT32_MAX;
  const uint64_t binding = std::min({limits_.maxStorageBufferBindingSize, limits_.maxBufferSize, asked});
  properties_ = {.binding_bytes = static_cast<int64_t>(binding) / vector_bytes * vector_bytes,
                 .most_threads = static_cast<int>(
                     std::min(limits_.maxComputeInvocationsPerWorkgroup, limits_.maxComputeWorkgroupSizeX)),
                 .f16 = offers(WGPUFeatureName_ShaderF16),
                 .subgroups = offers(WGPUNativeFeature_Subgroup) && facts.subgroup_size >= 8,
                 .timestamps = offers(WGPUFeatureName_TimestampQuery),
                 .cuts_loops = adapter.type == WGPUAdapterType_CPU};
  open(adapter);
  queue_ = {api().DeviceGetQueue(device()), api().QueueRelease};
  faults_ = create_buffer(vector_bytes, tensor_usage);
  for (Owned<WGPUBuffer>& buffer : placeholders_) buffer = create_buffer(vector_bytes, tensor_usage);
  // The library gives a block of memory back with its last buffer, and would ask the driver again for each download.
  anchor_ = create_buffer(vector_bytes, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst);
}

void Context::open(const Adapter& adapter) {
  std::vector<WGPUFeatureName> features;
  if (properties_.f16) features.push_back(WGPUFeatureName_ShaderF16);
  if (properties_.subgroups) features.push_back(static_cast<WGPUFeatureName>(WGPUNativeFeature_Subgroup));
  if (properties_.timestamps) features.push_back(WGPUFeatureName_TimestampQuery);
  const auto note_loss = [](const WGPUDevice*, WGPUDeviceLostReason, WGPUStringView message, void* self, void*) {
    auto& context = *static_cast<Context*>(self);
    const std::scoped_lock lock(context.mutex_);
    if (!context.loss_.empty()) return;
    context.loss_ = formatted("the device is lost, as after a reset of its driver (wgpu reports: {})",
                              on_one_line(text_of(message)));
  };
  const WGPUDeviceDescriptor descriptor = {
      .requiredFeatureCount = features.size(),
      .requiredFeatures = features.data(),
      .requiredLimits = &limits_,
      .deviceLostCallbackInfo = {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = note_loss, .userdata1 = this},
      .uncapturedErrorCallbackInfo = {.callback = note_error}};
  WGPUDevice device = nullptr;
  std::string refusal;
  const auto take = [](WGPURequestDeviceStatus, WGPUDevice opened, WGPUStringView message, void* result, void* why) {
    *static_cast<WGPUDevice*>(result) = opened;
    *static_cast<std::string*>(why) = text_of(message);
  };
  // wgpu-native answers before it returns.
  api().AdapterRequestDevice(
      adapter.handle, &descriptor,
      {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = take, .userdata1 = &device, .userdata2 = &refusal});
  if (device == nullptr) {
    fail(ErrorKind::unsupported, "webgpu: the {} cannot be opened: {}. Use --device cpu.", adapter.name,
         on_one_line(refusal));
  }
  device_ = {device, api().DeviceRelease};
}

void Context::check() const {
  const Complaint last = std::exchange(complaint(), {});
  if (const std::scoped_lock lock(mutex_); !loss_.empty()) {
    fail(ErrorKind::io, "webgpu: {}. Start again.", loss_);
  }
  if (last.type == WGPUErrorType_OutOfMemory) {
    fail(ErrorKind::limit, "webgpu is out of memory, with {} in use. Try --gpu-memory, --quantize or --context.",
         readable_bytes(used_));
  }
  if (last.type != WGPUErrorType_NoError) fail(ErrorKind::unsupported, "webgpu: {}", on_one_line(last.message));
}

WGPUSubmissionIndex Context::submit(const std::function<void(WGPUCommandEncoder)>& encode) const {
  const Owned<WGPUCommandEncoder> encoder(api().DeviceCreateCommandEncoder(device(), nullptr),
                                          api().CommandEncoderRelease);
  check();
  encode(encoder.get());
  WGPUCommandBuffer commands = api().CommandEncoderFinish(encoder.get(), nullptr);
  const Owned<WGPUCommandBuffer> owner(commands, api().CommandBufferRelease);
  check();
  if (is_doomed_) api().DeviceDestroy(device());
  WGPUSubmissionIndex index = 0;
  guard("a submission", [&] { index = api().QueueSubmitForIndex(queue(), 1, &commands); });
  return index;
}

void Context::wait_for(WGPUSubmissionIndex submission) const {
  guard("a wait", [&] { api().DevicePoll(device(), 1, &submission); });
}

void Context::guard(std::string_view during, const std::function<void()>& call) const {
  if (survives(call)) return;
  if (const std::scoped_lock lock(mutex_); loss_.empty()) {
    // Nothing here tells a loss from another abort, and asking the library could wait on a lock that it still holds.
    loss_ = formatted("wgpu aborted during {}, most often because the device is lost; it prints the cause on stderr",
                      during);
  }
  check();
}

void Context::lose(bool when_submitting) {
  is_doomed_ = true;
  if (!when_submitting) api().DeviceDestroy(device());
}

Owned<WGPUBuffer> Context::create_buffer(uint64_t size, WGPUBufferUsage usage) const {
  if (size > limits_.maxBufferSize) {
    fail(ErrorKind::limit, "webgpu: {} are needed in one buffer, but this adapter's hold {}. Use smaller batches.",
         readable_bytes(size), readable_bytes(limits_.maxBufferSize));
  }
  const WGPUBufferDescriptor descriptor = {.usage = usage, .size = size};
  Owned<WGPUBuffer> buffer(api().DeviceCreateBuffer(device(), &descriptor), api().BufferRelease);
  check();
  return buffer;
}

}  // namespace treadle::webgpu
