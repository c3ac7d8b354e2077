#include "treadle/backends/webgpu/webgpu_backend.h"

#include <algorithm>
#include <filesystem>

#include "treadle/backends/webgpu/kernels/cache.h"
#include "treadle/backends/webgpu/kernels/weights.h"
#include "treadle/backends/webgpu/limits.h"
#include "treadle/backends/webgpu/runtime/executor.h"
#include "treadle/base/format.h"
#include "treadle/base/system.h"
#include "treadle/base/thread_pool.h"
#include "treadle/core/weight_source.h"
#include "treadle/ops/fusion/attention.h"
#include "treadle/ops/fusion/projections.h"
#include "treadle/quant/codec.h"

namespace treadle::webgpu {
namespace {

constexpr int64_t slice_bytes = 32 << 20;  // of a matrix, repacked and uploaded at a time
constexpr int64_t task_rows = 16;
constexpr uint32_t least_workgroup_bytes = 32 << 10;

class WebGpuBackend final : public Backend {
 public:
  WebGpuBackend(const Adapter& adapter, const Options& options)
      : description_(formatted("webgpu:{} {}{}", options.adapter, adapter.name, options.baseline ? ", baseline" : "")),
        threads_(options.threads == 0 ? std::min(available_cores(), ThreadPool::max_workers) : options.threads),
        context_(std::make_shared<Context>(adapter, options)),
        pipelines_(*context_, threads_) {}

  std::string_view name() const override { return "webgpu"; }
  std::string description() const override { return description_; }
  uint64_t free_memory() const override { return context_->free_bytes(); }
  uint64_t peak_memory() const override { return context_->peak_bytes(); }
  DeviceLimits measure_limits() override { return webgpu::measure_limits(*this, context_->properties()); }

  std::shared_ptr<Buffer> allocate(size_t size) override {
    auto buffer = std::make_shared<DeviceBuffer>(context_, size, size);
    buffer->commit(size);
    return buffer;
  }

  void upload(Buffer& buffer, size_t offset, std::span<const std::byte> bytes) override {
    context_->upload(static_cast<DeviceBuffer&>(buffer), offset, bytes);
  }

  void download(const Buffer& buffer, size_t offset, std::span<std::byte> bytes) override {
    std::ranges::copy(download_later(buffer, offset, bytes.size())->wait(), bytes.begin());
  }

  std::unique_ptr<Readback> download_later(const Buffer& buffer, size_t offset, size_t size) override {
    return context_->download_later(static_cast<const DeviceBuffer&>(buffer), offset, size);
  }

  bool asynchronous() const override { return true; }
  void synchronize() override { context_->synchronize(); }

  Tensor load_weight(const Tensor& source, const WeightOptions& options) override {
    require_weight_source(source);
    if (options.use != WeightUse::values) return load_matrix(source, options.quantize.value_or(source.dtype()));
    std::vector<float> values(source.count());
    quant::decode(source.dtype(), source.host_data(), values);
    return Tensor::from(values, source.shape(), *this);
  }

  Tensor allocate_cache(const TensorSpec& spec, Layout layout) override {
    if (layout == Layout::plain) return Tensor::zeros(spec, *this);
    return allocate_rows(spec, PoolLayout(spec).page_bytes, layout);
  }

  std::unique_ptr<treadle::Kernel> prepare(const Node& node) override {
    return find_kernel(node, *this, context_->properties());
  }

  void fuse(std::vector<Step>& steps, std::span<const Tensor> kept) override {
    fuse_projections(steps, kept, *this);
    fuse_attention(steps, kept, *this);
  }

  std::unique_ptr<Executable> compile(std::span<const Step> steps) override {
    return std::make_unique<Executor>(steps, *context_, pipelines_);
  }

  void lose(bool when_submitting) const { context_->lose(when_submitting); }

 private:
  /// In as many buffers as it takes bindings, which have no memory yet.
  Tensor allocate_rows(const TensorSpec& spec, int64_t row_bytes, Layout layout) {
    const size_t size = spec.shape[0] * row_bytes;
    const size_t piece_bytes = context_->properties().rows_per_binding(spec.shape[0], row_bytes) * row_bytes;
    const Storage storage = {.backend = shared_from_this(),
                             .size = size,
                             .layout = layout,
                             .buffer = std::make_shared<DeviceBuffer>(context_, size, piece_bytes)};
    return {std::make_shared<Storage>(storage), spec};
  }

  Tensor load_matrix(const Tensor& source, DType dtype) {
    if (source.rank() != 2) fail(ErrorKind::invalid_argument, "load_weight: {} is no matrix.", to_string(source));
    const RowLayout layout(dtype, source.size(1));
    Tensor weight = allocate_rows({source.shape(), dtype}, layout.bytes(), Layout::matrix);
    if (source.count() == 0) return weight;
    weight.storage()->buffer->commit(weight.storage()->size);
    const int64_t slice_rows = divide_up(slice_bytes, layout.bytes());
    for (int64_t first = 0; first < source.size(0); first += slice_rows) {
      const Tensor slice = source.slice(0, first, std::min(source.size(0), first + slice_rows));
      upload(*weight.storage()->buffer, first * layout.bytes(), repacked(slice, dtype, layout));
      static_cast<const HostBuffer&>(*source.storage()->buffer)
          .release(slice.storage()->offset + slice.offset(), slice.bytes());
    }
    return weight;
  }

  std::vector<std::byte> repacked(const Tensor& source, DType dtype, const RowLayout& layout) {
    const int64_t width = source.size(1);
    std::vector<std::byte> packed(source.size(0) * layout.bytes());
    threads_.for_each(divide_up(source.size(0), task_rows), [&](int64_t task) {
      std::vector<float> values(dtype == source.dtype() ? 0 : width);
      std::vector<std::byte> converted(byte_size(dtype, std::ssize(values)));
      for (int64_t row = task * task_rows; row < std::min(source.size(0), (task + 1) * task_rows); ++row) {
        const std::byte* bytes = source.host_data() + byte_size(source.dtype(), row * width);
        if (!values.empty()) {
          quant::decode(source.dtype(), bytes, values);
          quant::encode(dtype, values, converted.data());
        }
        layout.pack(values.empty() ? bytes : converted.data(), &packed[row * layout.bytes()]);
      }
    });
    return packed;
  }

  std::string description_;
  ThreadPool threads_;
  std::shared_ptr<Context> context_;
  Pipelines pipelines_;
};

std::string setting() {
  std::string value = environment("TREADLE_WEBGPU").value_or("");
  if (!value.empty() && value != "baseline" && value != "off") {
    fail(ErrorKind::invalid_argument, "TREADLE_WEBGPU is \"{}\". Choose baseline or off, or leave it out.", value);
  }
  return value;
}

/// Asked first, because loading the drivers would cost a machine without a GPU time and memory.
bool has_graphics_device() {
  return std::ranges::any_of(std::array{"/dev/dri", "/dev/nvidiactl", "/dev/dxg"}, [](const char* path) {
    std::error_code ignored;
    return std::filesystem::exists(path, ignored);
  });
}

}  // namespace

std::optional<std::string> why_unusable(const Options& options) {
  if (setting() == "off") return "TREADLE_WEBGPU is off";
  if (!options.allows_software && !has_graphics_device()) return "there is no other GPU";
  try {
    adapters();
  } catch (const Error& error) {
    return error.what();
  }
  const auto count = std::ssize(adapters());
  if (count == 0) return "Vulkan finds no adapter. Install your GPU's Vulkan driver, such as mesa-vulkan-drivers";
  if (options.adapter < 0 || options.adapter >= count) {
    return formatted("this machine has {} Vulkan adapter{}", count, count == 1 ? "" : "s");
  }
  const Adapter& adapter = adapters()[options.adapter];
  if (!options.allows_software && adapter.type == WGPUAdapterType_CPU) {
    return formatted("the WebGPU adapter {} is software", adapter.name);
  }
  WGPULimits limits = {};
  api().AdapterGetLimits(adapter.handle, &limits);
  if (limits.maxComputeWorkgroupStorageSize < least_workgroup_bytes || limits.maxComputeInvocationsPerWorkgroup < 256) {
    return formatted("the {} lacks workgroups of 256 threads with 32 KiB", adapter.name);
  }
  return std::nullopt;
}

std::shared_ptr<Backend> make_backend(const Options& options) {
  if (const auto reason = why_unusable(options)) {
    fail(ErrorKind::unsupported, "webgpu:{} cannot be used, because {}. Or use --device cpu.", options.adapter,
         *reason);
  }
  Options chosen = options;
  chosen.baseline = options.baseline || setting() == "baseline";
  return std::make_shared<WebGpuBackend>(adapters()[options.adapter], chosen);
}

void lose_device(Backend& backend, bool when_submitting) {
  const auto* own = dynamic_cast<const WebGpuBackend*>(&backend);
  if (own == nullptr) fail(ErrorKind::invalid_argument, "lose_device: {} is not webgpu.", backend.description());
  own->lose(when_submitting);
}

int64_t row_bytes(DType dtype, int64_t width) { return RowLayout(dtype, width).bytes(); }

}  // namespace treadle::webgpu
