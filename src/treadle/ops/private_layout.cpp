#include "treadle/ops/private_layout.h"

#include <algorithm>

#include "treadle/ops/shape/copy.h"

namespace treadle {

std::optional<std::vector<Tensor>> retry_contiguous(const Node& node) {
  const auto is_private = [](const Tensor& x) { return x.defined() && x.layout() != Layout::plain; };
  if (std::ranges::none_of(node.inputs, is_private) || std::ranges::all_of(node.inputs, &Tensor::is_contiguous)) {
    return std::nullopt;
  }
  std::vector<Tensor> inputs = node.inputs;
  for (Tensor& x : inputs) {
    if (x.defined()) x = contiguous(x);
  }
  return dispatch(*node.op, inputs, node.attributes);
}

}  // namespace treadle
