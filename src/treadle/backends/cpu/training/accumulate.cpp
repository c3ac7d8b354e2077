#include <algorithm>

#include "treadle/backends/cpu/kernel.h"

namespace treadle::cpu {

bool accumulate_kernel(const Node& node, Kernel& kernel) {
  if (node.inputs[0].dtype() != DType::f32 || !std::ranges::all_of(node.inputs, is_dense)) return false;
  kernel.add_loop(node.inputs[0].count(), 1, [sum = node.inputs[0], values = node.inputs[1]](Range range) {
    float* to = data<float>(sum);
    const float* from = data<float>(values);
    if (from == nullptr) return std::fill(to + range.begin, to + range.end, 0.0f);
    for (int64_t i = range.begin; i < range.end; ++i) to[i] += from[i];
  });
  return true;
}

}  // namespace treadle::cpu
