#include <algorithm>

#include "treadle/backends/cpu/kernel.h"
#include "treadle/backends/cpu/routines.h"

namespace treadle::cpu {

bool activation_kernel(const Node& node, Kernel& kernel) {
  if (!std::ranges::all_of(node.inputs, is_dense)) return false;
  kernel.add_loop(node.inputs[0].count(), 2, [node, &routines = kernel.routines()](Range range) {
    const float* up = data<float>(node.inputs[1]);
    routines.activate(node.get<Activation>(), data<float>(node.inputs[0]) + range.begin,
                      up != nullptr ? up + range.begin : nullptr, range.end - range.begin,
                      data<float>(node.outputs[0]) + range.begin);
  });
  return true;
}

}  // namespace treadle::cpu
