#pragma once

#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "treadle/core/backend.h"

namespace treadle {

inline bool same_view(const Tensor& a, const Tensor& b) {
  return a.storage() == b.storage() && a.offset() == b.offset() && a.shape() == b.shape() && a.strides() == b.strides();
}

/// What a fusion pass asks about captured steps. A tensor in `kept` has one more reader.
class StepIndex {
 public:
  StepIndex(const std::vector<Step>& steps, std::span<const Tensor> kept) : steps_(steps) {
    for (const Step& step : steps) {
      for (const Tensor& input : step.node.inputs) ++uses_[input.storage().get()];
    }
    for (const Tensor& tensor : kept) ++uses_[tensor.storage().get()];
  }

  /// Null where there is no such step, or it is of another op.
  const Node* node_at(size_t index, std::string_view op) const {
    return index < steps_.size() && steps_[index].node.op->name == op ? &steps_[index].node : nullptr;
  }

  /// Whether `input` is all of `output`, which has exactly `uses` readers.
  bool consumes(const Tensor& input, const Tensor& output, size_t uses = 1) const {
    return same_view(input, output) && uses_.at(output.storage().get()) == uses;
  }

 private:
  const std::vector<Step>& steps_;
  std::unordered_map<const Storage*, size_t> uses_;
};

/// Puts `node` in place of the steps from `first` to `last`, if the backend has a kernel for it.
inline bool join_steps(std::vector<Step>& steps, size_t first, size_t last, Node node, Backend& backend) {
  node.outputs = steps[last].node.outputs;
  std::unique_ptr<Kernel> kernel = backend.prepare(node);
  if (!kernel) return false;
  steps[last].node = std::move(node);
  steps[last].kernel = std::move(kernel);
  steps.erase(steps.begin() + static_cast<ptrdiff_t>(first), steps.begin() + static_cast<ptrdiff_t>(last));
  return true;
}

}  // namespace treadle
