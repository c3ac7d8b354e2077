#include "treadle/backends/webgpu/runtime/executor.h"

#include <algorithm>
#include <cstring>

#include "treadle/base/format.h"
#include "treadle/base/trace.h"

namespace treadle::webgpu {
namespace {

constexpr size_t slot_words = 128;         // for one dispatch's parameters
constexpr size_t most_timed_steps = 2048;  // a query set holds two marks for each
// A driver resets the device if one submission takes some seconds, as a prompt can on integrated graphics.
constexpr double most_operations = 3e10;

double operations_of(const Node& node) {
  const auto is_matrix = [](const Tensor& x) { return x.defined() && x.layout() == Layout::matrix; };
  const bool multiplies = std::ranges::any_of(node.inputs, is_matrix) || (node.op && node.op->name == "matmul");
  return multiplies ? cost_of(node).operations : 0;
}

const std::vector<Dispatch>& dispatches_of(const Step& step) {
  return static_cast<const Kernel&>(*step.kernel).dispatches();
}

}  // namespace

Executor::Executor(std::span<const Step> steps, Context& context, Pipelines& pipelines) : context_(context) {
  double operations = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const Dispatch& dispatch : dispatches_of(steps[i])) dispatches_.push_back(&dispatch);
    starts_.push_back(dispatches_.size());
    operations += operations_of(steps[i].node);
    if (operations < most_operations && i + 1 < steps.size()) continue;
    cuts_.push_back(i + 1);
    operations = 0;
  }
  pipelines_ = pipelines.find(dispatches_);
  bind();
}

void Executor::bind() {
  const uint64_t growths = context_.growths();
  if (launches_.size() == starts_.back() && bound_at_ == growths) return;
  launches_.clear();
  const size_t bytes = starts_.back() * slot_words * sizeof(uint32_t);
  parameters_ = context_.create_buffer(bytes, WGPUBufferUsage_Uniform | WGPUBufferUsage_CopyDst);
  std::vector<uint32_t> words;
  for (size_t i = 0; i < dispatches_.size(); ++i) launches_.push_back(prepare(*dispatches_[i], *pipelines_[i], words));
  if (bytes > 0) api().QueueWriteBuffer(context_.queue(), parameters_.get(), 0, words.data(), bytes);
  context_.check();
  bound_at_ = growths;
}

WGPUBindGroupEntry Executor::entry_of(const Dispatch::Binding& binding) const {
  const WGPUBindGroupEntry nothing = {.buffer = context_.placeholder(binding.read_only), .size = WGPU_WHOLE_SIZE};
  if (binding.bytes == 0) return nothing;
  const Storage& storage = *binding.tensor.storage();
  auto& buffer = static_cast<DeviceBuffer&>(*storage.buffer);
  buffer.commit_unmanaged();
  const DeviceBuffer::Place place = buffer.place_of(storage.offset + binding.offset);
  if (static_cast<uint64_t>(binding.bytes) > place.room) {
    fail(ErrorKind::limit, "webgpu: {} is split over several buffers, and this op needs it in one.",
         to_string(binding.tensor));
  }
  const uint64_t size = std::min<uint64_t>(round_up(binding.bytes, vector_bytes), place.committed);
  return size == 0 ? nothing : WGPUBindGroupEntry{.buffer = place.buffer, .offset = place.offset, .size = size};
}

Executor::Launch Executor::prepare(const Dispatch& dispatch, const Pipeline& pipeline,
                                   std::vector<uint32_t>& words) const {
  const std::vector<uint32_t> numbers = Pipelines::numbers_of(dispatch, context_);
  const size_t slot = words.size();
  words.insert(words.end(), dispatch.walk_.begin(), dispatch.walk_.end());
  words.insert(words.end(), numbers.begin(), numbers.end());
  words.resize(slot + slot_words);  // the library refuses a shader that has more

  std::vector<WGPUBindGroupEntry> entries;
  for (const Dispatch::Binding& binding : dispatch.bindings_) entries.push_back(entry_of(binding));
  if (!dispatch.faults_.empty()) entries.push_back({.buffer = context_.fault_buffer(), .size = WGPU_WHOLE_SIZE});
  entries.push_back(
      {.buffer = parameters_.get(), .offset = slot * sizeof(uint32_t), .size = slot_words * sizeof(uint32_t)});
  for (uint32_t i = 0; i < entries.size(); ++i) entries[i].binding = i;
  const WGPUBindGroupDescriptor wish = {
      .layout = pipeline.layout.get(), .entryCount = entries.size(), .entries = entries.data()};
  const Owned<WGPUBindGroup> bindings(api().DeviceCreateBindGroup(context_.device(), &wish), api().BindGroupRelease);
  context_.check();
  return {pipeline.handle.get(), bindings, numbers[1], static_cast<uint32_t>(divide_up(numbers[0], numbers[1]))};
}

void Executor::encode(WGPUCommandEncoder encoder, size_t first, size_t end,
                      const WGPUComputePassTimestampWrites* marks) const {
  const Api& wgpu = api();
  const WGPUComputePassDescriptor wish = {.timestampWrites = marks};
  WGPUComputePassEncoder pass = wgpu.CommandEncoderBeginComputePass(encoder, &wish);
  for (const Launch& launch : std::span(launches_).first(starts_[end]).subspan(starts_[first])) {
    wgpu.ComputePassEncoderSetPipeline(pass, launch.pipeline);
    wgpu.ComputePassEncoderSetBindGroup(pass, 0, launch.bindings.get(), 0, nullptr);
    wgpu.ComputePassEncoderDispatchWorkgroups(pass, launch.across, launch.down, 1);
  }
  wgpu.ComputePassEncoderEnd(pass);
  wgpu.ComputePassEncoderRelease(pass);
}

void Executor::run() {
  bind();
  for (size_t i = 1; i < cuts_.size(); ++i) {
    context_.submit([&](WGPUCommandEncoder encoder) { encode(encoder, cuts_[i - 1], cuts_[i], nullptr); });
  }
}

void Executor::time_on_device(size_t first, std::span<double> durations) const {
  const auto count = static_cast<uint32_t>(2 * durations.size());
  const WGPUQuerySetDescriptor wish = {.type = WGPUQueryType_Timestamp, .count = count};
  const Owned<WGPUQuerySet> queries(api().DeviceCreateQuerySet(context_.device(), &wish), api().QuerySetRelease);
  std::vector<uint64_t> ticks(count);
  const size_t bytes = count * sizeof(uint64_t);
  const auto resolved = context_.create_buffer(bytes, WGPUBufferUsage_QueryResolve | WGPUBufferUsage_CopySrc);
  context_.submit([&](WGPUCommandEncoder encoder) {
    for (uint32_t i = 0; i < durations.size(); ++i) {
      const WGPUComputePassTimestampWrites marks = {queries.get(), 2 * i, 2 * i + 1};
      encode(encoder, first + i, first + i + 1, &marks);
    }
    api().CommandEncoderResolveQuerySet(encoder, queries.get(), 0, count, resolved.get(), 0);
  });
  std::memcpy(ticks.data(), context_.read(resolved.get(), bytes).data(), bytes);
  const double tick_ms = api().QueueGetTimestampPeriod(context_.queue()) * 1e-6;
  for (size_t i = 0; i < durations.size(); ++i) {
    durations[i] = static_cast<double>(ticks[2 * i + 1] - std::min(ticks[2 * i], ticks[2 * i + 1])) * tick_ms;
  }
}

// Each step gets a pass of its own. Without the device's clock, its time includes a submission and a wait.
std::vector<double> Executor::run_timed() {
  bind();
  std::vector<double> durations(starts_.size() - 1);
  if (context_.properties().timestamps) {
    for (size_t first = 0; first < durations.size(); first += most_timed_steps) {
      time_on_device(first, std::span(durations).subspan(first, std::min(most_timed_steps, durations.size() - first)));
    }
    return durations;
  }
  context_.synchronize();
  for (size_t i = 0; i < durations.size(); ++i) {
    const double start = now_ms();
    context_.submit([&](WGPUCommandEncoder encoder) { encode(encoder, i, i + 1, nullptr); });
    context_.synchronize();
    durations[i] = now_ms() - start;
  }
  return durations;
}

}  // namespace treadle::webgpu
