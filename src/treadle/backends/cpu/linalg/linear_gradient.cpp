#include "treadle/backends/cpu/linalg/product.h"

namespace treadle::cpu {

bool linear_input_gradient_kernel(const Node& node, Kernel& kernel) {
  if (node.inputs[0].layout() != Layout::plain || !is_multipliable(node.inputs[1]) || !is_dense(node.inputs[2]))
    return false;
  add_product(kernel, {.a = node.inputs[0], .b = node.inputs[1], .c = node.outputs[0], .addend = node.inputs[2]});
  return true;
}

}  // namespace treadle::cpu
