#include "treadle/backends/cpu/linalg/product.h"
#include "treadle/backends/cpu/strided.h"

namespace treadle::cpu {

bool matmul_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node) || node.inputs[0].dtype() != DType::f32 || node.inputs[1].dtype() != DType::f32) return false;
  add_product(kernel, {.a = node.inputs[0], .b = node.inputs[1], .c = node.outputs[0]});
  return true;
}

}  // namespace treadle::cpu
