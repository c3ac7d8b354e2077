#include "treadle/ops/retry_contiguous.h"

#include <algorithm>

#include "treadle/ops/shape/copy.h"

namespace treadle {

std::optional<std::vector<Tensor>> retry_contiguous(const Node& node) {
  if (std::ranges::all_of(node.inputs, &Tensor::is_contiguous)) return std::nullopt;
  std::vector<Tensor> inputs = node.inputs;
  for (Tensor& x : inputs) {
    if (x.defined()) x = contiguous(x);
  }
  return dispatch(*node.op, inputs, node.attributes);
}

}  // namespace treadle
