#include <algorithm>

#include "treadle/backends/cpu/kernel.h"
#include "treadle/backends/cpu/position/rotation.h"

namespace treadle::cpu {

bool rope_kernel(const Node& node, Kernel& kernel) {
  if (!std::ranges::all_of(node.inputs, is_dense)) return false;
  const int64_t heads = node.inputs[0].size(1);
  const int64_t width = node.inputs[0].size(2);
  kernel.add_loop(node.inputs[0].size(0) * heads, width, [=](Range range) {
    Rotation rotation(node.inputs[2], node.get<RopeAttributes>());
    for (int64_t head = range.begin; head < range.end; ++head) {
      rotation.move_to(data<int32_t>(node.inputs[1])[head / heads]);
      rotation.apply(data<float>(node.inputs[0]) + head * width, width, data<float>(node.outputs[0]) + head * width);
    }
  });
  return true;
}

}  // namespace treadle::cpu
