#include "treadle/backends/cuda/cuda_backend.h"

#include <algorithm>

#include "treadle/backends/cuda/executor.h"
#include "treadle/backends/cuda/kernel_table.h"
#include "treadle/backends/cuda/limits.h"
#include "treadle/backends/cuda/linalg/weights.h"
#include "treadle/backends/cuda/memory.h"
#include "treadle/backends/cuda/training/fusion.h"
#include "treadle/backends/cuda/training/nccl.h"
#include "treadle/base/format.h"
#include "treadle/base/system.h"
#include "treadle/core/weight_source.h"
#include "treadle/ops/fusion/attention.h"
#include "treadle/ops/fusion/deltas.h"
#include "treadle/ops/fusion/mixtures.h"
#include "treadle/ops/fusion/projections.h"
#include "treadle/quant/codec.h"

namespace treadle::cuda {
namespace {

cudaDeviceProp describe(int device) {
  cudaDeviceProp card = {};
  check(cudaGetDeviceProperties(&card, device), "describe the device");
  return card;
}

bool uses_hopper(const cudaDeviceProp& card, const Options& options) {
  const std::string name =
      options.instruction_set.empty() ? environment("TREADLE_CUDA").value_or("") : options.instruction_set;
  if (!name.empty() && name != "sm80" && name != "sm90") {
    fail(ErrorKind::invalid_argument, "TREADLE_CUDA is \"{}\", which is no instruction set. Choose sm80 or sm90.",
         name);
  }
  if (name == "sm90" && card.major < 9) {
    fail(ErrorKind::unsupported, "TREADLE_CUDA is sm90, but the {} is sm_{}{}. Choose sm80.", card.name, card.major,
         card.minor);
  }
  return card.major >= 9 && name != "sm80";
}

Properties properties_of(const cudaDeviceProp& card, const Options& options) {
  const bool hopper = uses_hopper(card, options);
  return {.multiprocessors = card.multiProcessorCount,
          .shared_bytes_per_block = static_cast<int>(card.sharedMemPerBlockOptin),
          .shared_bytes_per_multiprocessor = static_cast<int>(card.sharedMemPerMultiprocessor),
          .l2_bytes = card.l2CacheSize,
          .hopper = hopper,
          .warpgroups = hopper && card.major == 9 && card.minor == 0,
          .deterministic = options.deterministic};
}

std::byte* address(const Buffer& buffer, size_t offset) {
  return static_cast<const DeviceBuffer&>(buffer).data() + offset;
}

class CudaBackend final : public Device, public HasPeers {
 public:
  CudaBackend(const cudaDeviceProp& card, const Options& options)
      : properties_(properties_of(card, options)),
        description_(formatted("cuda:{} {}{}{}", options.device, card.name,
                               card.major >= 9 && !properties_.hopper ? ", as sm80" : "",
                               options.deterministic ? ", deterministic" : "")),
        threads_(options.threads == 0 ? std::min(available_cores(), ThreadPool::max_workers) : options.threads),
        queue_(std::make_shared<Queue>(options.device, properties_, threads_.workers())),
        memory_(std::make_shared<Memory>(queue_, options.memory_limit)) {}

  std::string_view name() const override { return "cuda"; }
  std::string description() const override { return description_; }
  uint64_t free_memory() const override { return memory_->free_bytes(); }
  uint64_t peak_memory() const override { return memory_->peak_bytes(); }
  DeviceLimits measure_limits() override { return cuda::measure_limits(*this); }

  const Properties& properties() const override { return properties_; }
  const Stream& stream() override { return queue_->stream(); }
  ThreadPool& threads() override { return threads_; }
  Fault fault(const std::string& pattern) override { return queue_->fault(pattern); }

  std::shared_ptr<Buffer> allocate(size_t size) override { return memory_->allocate_zeroed(size); }

  std::shared_ptr<Storage> allocate_weight(size_t size, Layout layout) override {
    const auto [buffer, offset] = memory_->allocate_weight(size);
    return std::make_shared<Storage>(
        Storage{.backend = shared_from_this(), .size = size, .layout = layout, .buffer = buffer, .offset = offset});
  }

  std::shared_ptr<Storage> reserve(size_t size, Layout layout) override {
    return std::make_shared<Storage>(
        Storage{.backend = shared_from_this(), .size = size, .layout = layout, .buffer = memory_->reserve(size)});
  }

  void upload(Buffer& buffer, size_t offset, std::span<const std::byte> bytes) override {
    queue_->upload(address(buffer, offset), bytes);
  }

  void download(const Buffer& buffer, size_t offset, std::span<std::byte> bytes) override {
    queue_->download(address(buffer, offset), bytes);
  }

  std::unique_ptr<Readback> download_later(const Buffer& buffer, size_t offset, size_t size) override {
    return queue_->download_later(address(buffer, offset), size);
  }

  bool asynchronous() const override { return true; }
  void synchronize() override { queue_->synchronize(); }

  Tensor load_weight(const Tensor& source, const WeightOptions& options) override {
    require_weight_source(source);
    if (options.use != WeightUse::values) return load_matrix(*this, source, options);
    std::vector<float> values(source.count());
    quant::decode(source.dtype(), source.host_data(), values);
    Tensor weight(allocate_weight(values.size() * sizeof(float), Layout::plain), {source.shape()});
    weight.write(values);
    return weight;
  }

  Tensor allocate_cache(const TensorSpec& spec, Layout /*layout*/) override {
    return {reserve(byte_size(spec.dtype, element_count(spec.shape)), Layout::plain), spec};
  }

  std::unique_ptr<treadle::Kernel> prepare(const Node& node) override { return find_kernel(node, *this); }

  void fuse(std::vector<Step>& steps, std::span<const Tensor> kept) override {
    fuse_training(steps, kept, *this);
    batch_updates(steps, *this);
    if (!properties_.deterministic) fuse_mixtures(steps, kept, *this);  // only few tokens have that kernel
    fuse_projections(steps, kept, *this);
    fuse_attention(steps, kept, *this);
    if (!properties_.deterministic) fuse_deltas(steps, kept, *this);  // likewise
  }

  std::unique_ptr<Executable> compile(std::span<const Step> steps) override {
    for (const Step& step : steps) {
      for (const Tensor& input : step.node.inputs) {
        if (input.defined()) Memory::make_usable(*input.storage()->buffer);
      }
    }
    return make_executor(steps, *this);
  }

  std::unique_ptr<Peers> join_peers(const PeerOptions& options) override { return join_nccl(*this, options); }

 private:
  Properties properties_;
  std::string description_;
  ThreadPool threads_;
  std::shared_ptr<Queue> queue_;
  std::shared_ptr<Memory> memory_;
};

std::string version_name(int version) { return formatted("{}.{}", version / 1000, version % 1000 / 10); }

}  // namespace

std::optional<std::string> why_unusable(int device) {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) return "no NVIDIA driver is installed";
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  cudaGetLastError();
  if (status == cudaErrorInsufficientDriver) {
    return formatted("the NVIDIA driver is for CUDA {}, and this build needs one for {}", version_name(driver),
                     version_name(CUDART_VERSION / 1000 * 1000));
  }
  if (status != cudaSuccess) return formatted("CUDA reports: {}", cudaGetErrorString(status));
  if (device < 0 || device >= count)
    return formatted("this machine has {} CUDA device{}", count, count == 1 ? "" : "s");
  const cudaDeviceProp card = describe(device);
  if (card.major < 8) return formatted("the {} is sm_{}{}, and Treadle needs sm_80", card.name, card.major, card.minor);
  if (const cudaError_t opened = cudaSetDevice(device); opened != cudaSuccess) {
    cudaGetLastError();
    return formatted("the {} cannot be opened: {}", card.name, cudaGetErrorString(opened));
  }
  return std::nullopt;
}

std::shared_ptr<Backend> make_backend(const Options& options) {
  if (const auto reason = why_unusable(options.device)) {
    fail(ErrorKind::unsupported, "cuda:{} cannot be used, because {}. Use --device cpu.", options.device, *reason);
  }
  return std::make_shared<CudaBackend>(describe(options.device), options);
}

}  // namespace treadle::cuda
