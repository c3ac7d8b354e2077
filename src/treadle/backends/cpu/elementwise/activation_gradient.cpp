#include <algorithm>

#include "treadle/backends/cpu/kernel.h"
#include "treadle/backends/cpu/training_routines.h"

namespace treadle::cpu {

bool activation_gradient_kernel(const Node& node, Kernel& kernel) {
  if (!std::ranges::all_of(node.inputs, is_dense)) return false;
  kernel.add_loop(node.inputs[0].count(), 3, [node, &routines = training_routines(kernel.routines())](Range range) {
    const auto from = [&](const Tensor& tensor) { return data<float>(tensor) + range.begin; };
    const bool gated = node.inputs[1].defined();
    routines.differentiate_activation(
        node.get<Activation>(), from(node.inputs[0]), gated ? from(node.inputs[1]) : nullptr, from(node.inputs[2]),
        range.end - range.begin, from(node.outputs[0]), gated ? from(node.outputs[1]) : nullptr);
  });
  return true;
}

}  // namespace treadle::cpu
