#include <algorithm>

#include "treadle/backends/webgpu/kernel.h"

namespace treadle::webgpu {

bool matmul_kernel(const Node& node, Kernel& kernel) {
  constexpr int64_t tile = 64;
  constexpr int64_t least_tiled = 16;
  const Tensor& y = node.outputs[0];
  if (!is_plain(node)) return false;
  const int64_t rows = y.size(-2);
  const int64_t columns = y.size(-1);
  const Shape batch(y.shape().begin(), y.shape().end() - 2);
  std::vector<Shape> strides;
  for (const Tensor& x : node.inputs) {
    Shape shape = batch;
    shape.insert(shape.end(), {x.size(-2), x.size(-1)});
    strides.push_back(x.broadcast_to(shape).strides());
  }
  const bool tiled = std::min(rows, columns) >= least_tiled;
  Dispatch product("matmul", tiled ? 256 : 64);
  product.constant("TILED", tiled)
      .constant("HALF_TILE", 0)
      .tensor("a", node.inputs[0])
      .tensor("b", node.inputs[1])
      .tensor("y", y)
      .number("rows", rows)
      .number("columns", columns)
      .number("inner", node.inputs[0].size(-1))
      .number("a_down", strides[0].end()[-2])
      .number("a_across", strides[0].back())
      .number("b_down", strides[1].end()[-2])
      .number("b_across", strides[1].back())
      .walk(batch, strides);
  kernel.add(tiled ? product.groups(element_count(batch) * divide_up(rows, tile) * divide_up(columns, tile))
                   : product.threads(y.count()));
  return true;
}

}  // namespace treadle::webgpu
