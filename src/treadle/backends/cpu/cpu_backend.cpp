#include "treadle/backends/cpu/cpu_backend.h"

#include <algorithm>

#include "treadle/backends/cpu/cache/kv_layout.h"
#include "treadle/backends/cpu/executor.h"
#include "treadle/backends/cpu/instruction_sets.h"
#include "treadle/backends/cpu/kernel_table.h"
#include "treadle/backends/cpu/limits.h"
#include "treadle/backends/cpu/weight_loader.h"
#include "treadle/base/format.h"
#include "treadle/base/system.h"
#include "treadle/core/host_buffer.h"
#include "treadle/ops/fusion/early_take.h"
#include "treadle/ops/fusion/gradient_sums.h"
#include "treadle/ops/fusion/projections.h"

namespace treadle::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(const Routines& routines, int threads, bool primitives_only)
      : routines_(routines), primitives_only_(primitives_only), pool_(threads), loader_(*this, pool_) {}

  std::string_view name() const override { return "cpu"; }

  std::string description() const override {
    return formatted("cpu {}, {} thread{}", routines_.name, pool_.workers(), pool_.workers() == 1 ? "" : "s");
  }

  uint64_t free_memory() const override { return available_memory(); }

  DeviceLimits measure_limits() override { return cpu::measure_limits(routines_, pool_); }

  std::shared_ptr<Buffer> allocate(size_t size) override { return allocate_host_buffer(size); }

  void upload(Buffer& buffer, size_t offset, std::span<const std::byte> bytes) override {
    std::copy_n(bytes.data(), bytes.size(), static_cast<HostBuffer&>(buffer).data() + offset);
  }

  void download(const Buffer& buffer, size_t offset, std::span<std::byte> bytes) override {
    std::copy_n(static_cast<const HostBuffer&>(buffer).data() + offset, bytes.size(), bytes.data());
  }

  Tensor load_weight(const Tensor& source, const WeightOptions& options) override {
    if (options.use == WeightUse::values) return loader_.plain(source, DType::f32);
    const DType dtype = options.quantize.value_or(source.dtype());
    if (options.use == WeightUse::matrix && !primitives_only_)
      return loader_.packed(source, dtype, routines_.panel_rows);
    return dtype == source.dtype() ? loader_.in_place(source) : loader_.plain(source, dtype);
  }

  Tensor allocate_cache(const TensorSpec& spec, Layout layout) override {
    if (primitives_only_ || layout == Layout::plain) return Tensor::zeros(spec, *this);
    const size_t size = pool_bytes(spec);
    // All layers' pools would reach their next huge page in the same step, and stall it.
    const std::shared_ptr<Buffer> buffer = allocate_on_small_pages(size);
    return {std::make_shared<Storage>(
                Storage{.backend = shared_from_this(), .size = size, .layout = layout, .buffer = buffer}),
            spec};
  }

  std::unique_ptr<treadle::Kernel> prepare(const Node& node) override {
    if (primitives_only_ && node.op->expand != nullptr) return nullptr;
    return find_kernel(node, routines_, pool_.workers());
  }

  void fuse(std::vector<Step>& steps, std::span<const Tensor> kept) override {
    fuse_projections(steps, kept, *this);
    take_rows_early(steps, kept, *this);
    fuse_gradient_sums(steps, kept, *this);
  }

  std::unique_ptr<Executable> compile(std::span<const Step> steps) override { return make_executor(steps, pool_); }

 private:
  const Routines& routines_;
  bool primitives_only_;
  ThreadPool pool_;
  WeightLoader loader_;
};

}  // namespace

std::shared_ptr<Backend> make_backend(const Options& options) {
  const std::string name =
      options.instruction_set.empty() ? environment("TREADLE_CPU").value_or("") : options.instruction_set;
  const int threads = options.threads == 0 ? std::min(available_cores(), ThreadPool::max_workers) : options.threads;
  return std::make_shared<CpuBackend>(choose_routines(name), threads, options.primitives_only);
}

}  // namespace treadle::cpu
