#pragma once

#include <functional>
#include <set>
#include <string>

#include "treadle/backends/cpu/cpu_backend.h"

namespace treadle::testing {

/// A device in the host's memory that claims a kernel for every op and computes nothing. So a test can look at the
/// steps that a capture records, also those that only a GPU would get.
class StandInBackend : public Backend {
 public:
  std::string_view name() const override { return label; }
  std::string description() const override { return label; }
  uint64_t free_memory() const override { return free_bytes; }
  DeviceLimits measure_limits() override { return {}; }

  std::shared_ptr<Buffer> allocate(size_t size) override { return host->allocate(size); }
  void upload(Buffer& buffer, size_t at, std::span<const std::byte> bytes) override { host->upload(buffer, at, bytes); }
  void download(const Buffer& buffer, size_t at, std::span<std::byte> bytes) override {
    host->download(buffer, at, bytes);
  }

  Tensor load_weight(const Tensor& source, const WeightOptions& /*options*/) override {
    return allocate_cache({source.shape(), source.dtype()}, Layout::matrix);
  }
  Tensor allocate_cache(const TensorSpec& spec, Layout layout) override {
    Tensor tensor = Tensor::zeros(spec, *this);
    tensor.storage()->layout = layout;
    return tensor;
  }

  std::unique_ptr<Kernel> prepare(const Node& node) override {
    return declined.contains(node.op->name) ? nullptr : std::make_unique<Kernel>();
  }
  void fuse(std::vector<Step>& steps, std::span<const Tensor> kept) override {
    if (pass != nullptr) pass(steps, kept, *this);
  }
  std::unique_ptr<Executable> compile(std::span<const Step> /*steps*/) override { return host->compile({}); }

  std::string label = "stand-in";
  uint64_t free_bytes = 0;
  std::set<std::string_view> declined;  // ops
  void (*pass)(std::vector<Step>& steps, std::span<const Tensor> kept, Backend& backend) = nullptr;
  std::shared_ptr<Backend> host = cpu::make_backend({.threads = 1, .primitives_only = true});
};

}  // namespace treadle::testing
