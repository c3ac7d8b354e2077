// Half the work of the whole product: each strip of columns starts at the diagonal.
#include <algorithm>

#include "treadle/backends/cpu/linalg/product.h"

namespace treadle::cpu {

bool hessian_update_kernel(const Node& node, Kernel& kernel) {
  constexpr int64_t strip = 192;  // the most columns that a product packs at once
  const Tensor& hessian = node.inputs[0];
  const Tensor& x = node.inputs[1];
  if (!is_dense(hessian) || x.layout() != Layout::plain) return false;
  const int64_t width = x.size(1);
  for (int64_t first = 0; first < width; first += strip) {
    const int64_t end = std::min(width, first + strip);
    add_product(kernel, {.a = x.slice(1, first, width).transpose(0, 1),
                         .b = x.slice(1, first, end),
                         .c = hessian.slice(0, first, width).slice(1, first, end),
                         .adds = true});
  }
  return true;
}

}  // namespace treadle::cpu
