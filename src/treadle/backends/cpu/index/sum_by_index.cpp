#include <algorithm>

#include "treadle/backends/cpu/strided.h"

namespace treadle::cpu {

bool sum_by_index_kernel(const Node& node, Kernel& kernel) {
  const Tensor& y = node.outputs[0];
  if (y.dtype() != DType::f32 || y.count() == 0 || !std::ranges::all_of(node.inputs, is_dense)) return false;
  const int64_t count = y.size(0);
  const int64_t width = y.count() / count;
  const int64_t cost = width * (1 + node.inputs[1].count() / count);
  // Tasks share out the result's rows, so that one of them sees every repeat of an index, in order.
  kernel.add_loop(count, cost, [y, rows = node.inputs[0], indices = node.inputs[1], count, width](Range own) {
    std::fill(data<float>(y) + own.begin * width, data<float>(y) + own.end * width, 0.0f);
    const int64_t given = indices.size(0);
    for (int64_t i = 0; i < given; ++i) {
      const int64_t row = checked_index("sum_by_index", data<int32_t>(indices)[i], count);
      if (row < own.begin || row >= own.end) continue;
      float* to = data<float>(y) + row * width;
      const float* from = data<float>(rows) + i * width;
      for (int64_t j = 0; j < width; ++j) to[j] += from[j];
    }
  });
  return true;
}

}  // namespace treadle::cpu
