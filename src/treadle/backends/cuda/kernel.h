// How a CUDA kernel is written: a factory that looks at a node, and says what to queue once its tensors have memory.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "treadle/backends/cuda/device.h"

namespace treadle::cuda {

class Kernel final : public treadle::Kernel {
 public:
  explicit Kernel(Device& device) : device_(device) {}

  Device& device() const { return device_; }
  const Properties& properties() const { return device_.properties(); }

  /// Adds work that calls `launch`. It keeps copies of tensors, not pointers. It may be recorded once into a graph and
  /// replayed, so it never waits, allocates or depends on a tensor's values.
  void add_launch(std::function<void(const Stream&)> work) { launches_.push_back(std::move(work)); }

  /// Scratch memory, not zeroed, which other steps use too.
  Tensor add_workspace(int64_t bytes) {
    return workspaces.emplace_back(Tensor::unplaced({{bytes}, DType::u8}, device_));
  }
  /// i32 memory of its own, zeroed once. It keeps its values between runs, so a run leaves it as the next needs it.
  Tensor make_counters(int64_t count) const { return Tensor::zeros({{count}, DType::i32}, device_); }
  /// See `Device::fault`.
  Fault fault(const std::string& pattern) const { return device_.fault(pattern); }

  void enqueue(const Stream& stream) const {
    for (const auto& work : launches_) work(stream);
  }

 private:
  Device& device_;
  std::vector<std::function<void(const Stream&)>> launches_;
};

/// Adds the launches that compute `node` and returns true, or declines its dtypes, strides or layouts.
using KernelFactory = bool (*)(const Node& node, Kernel& kernel);

/// Factories for one op are tried from the newest to the oldest.
void register_kernel(std::string_view op, KernelFactory factory);

/// Whether a tensor is absent, or plain and contiguous.
inline bool is_dense(const Tensor& tensor) {
  return !tensor.defined() || (tensor.layout() == Layout::plain && tensor.is_contiguous());
}

}  // namespace treadle::cuda
