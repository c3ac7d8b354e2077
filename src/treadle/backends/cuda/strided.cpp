#include "treadle/backends/cuda/strided.h"

#include <algorithm>

#include "treadle/base/format.h"

namespace treadle::cuda {

Walk walk_values(const Tensor& tensor, const Shape& shape) { return walk_outer(tensor.broadcast_to(shape), 0); }

Walk walk_outer(const Tensor& tensor, int inner_dimensions) {
  Walk walk;
  for (int axis = tensor.rank() - inner_dimensions - 1; axis >= 0; --axis) {
    const int64_t size = tensor.size(axis);
    const int64_t stride = tensor.strides()[axis];
    if (size <= 1) continue;
    if (const int last = walk.rank - 1; last >= 0 && stride == walk.sizes[last] * walk.strides[last]) {
      walk.sizes[last] *= size;
    } else if (walk.rank < Walk::most_dimensions) {
      walk.sizes[walk.rank] = size;
      walk.strides[walk.rank++] = stride;
    } else {
      fail(ErrorKind::unsupported, "The cuda backend follows {} separate strides, and this view of {} has more.",
           Walk::most_dimensions, to_string(tensor));
    }
  }
  return walk;
}

int64_t line_count(const Tensor& tensor) { return element_count({tensor.shape().begin(), tensor.shape().end() - 1}); }

bool is_plain(const Node& node) {
  return std::ranges::all_of(node.inputs, [](const Tensor& x) { return !x.defined() || x.layout() == Layout::plain; });
}

Fault index_fault(const Kernel& kernel, std::string_view op) {
  return kernel.fault(std::string(op) + ": the index {0} is outside a dimension of size {1}.");
}

}  // namespace treadle::cuda
