#include "treadle/ops/reduce/norm.h"

#include <algorithm>

#include "treadle/backends/cpu/kernel.h"
#include "treadle/backends/cpu/routines.h"

namespace treadle::cpu {

bool norm_kernel(const Node& node, Kernel& kernel) {
  if (!std::ranges::all_of(node.inputs, is_dense)) return false;
  const int64_t width = node.inputs[0].size(-1);
  kernel.add_loop(
      width == 0 ? 0 : node.inputs[0].count() / width, width, [=, &routines = kernel.routines()](Range rows) {
        const auto& attributes = node.get<NormAttributes>();
        for (int64_t at = rows.begin * width; at < rows.end * width; at += width) {
          routines.normalize(data<float>(node.inputs[0]) + at, data<float>(node.inputs[1]), data<float>(node.inputs[2]),
                             width, attributes.epsilon, attributes.centered, data<float>(node.outputs[0]) + at);
        }
      });
  return true;
}

}  // namespace treadle::cpu
