// The ops "linear", "projection" and "linear_input_gradient", for repacked weights.
#include <algorithm>

#include "treadle/backends/webgpu/kernels/product.h"
#include "treadle/backends/webgpu/kernels/weights.h"

namespace treadle::webgpu {

bool projection_kernel(const Node& node, Kernel& kernel) {
  const Projection whole = Projection::of(node);
  if (!can_multiply(whole)) return false;
  // Logits may outgrow a binding.
  const int64_t tokens = whole.x.size(0);
  int64_t widest = whole.x.size(1);
  for (const Tensor& y : node.outputs) widest = std::max(widest, y.size(1));
  const int64_t most = kernel.properties().rows_per_binding(tokens, byte_size(DType::f32, widest));
  for (int64_t begin = 0; begin < tokens; begin += most) {
    Product product = {whole, node.outputs};
    const auto narrow = [&](Tensor& x) { x = x.defined() ? x.slice(0, begin, std::min(tokens, begin + most)) : x; };
    narrow(product.parts.x);
    narrow(product.parts.residual);
    std::ranges::for_each(product.outputs, narrow);
    add_product(kernel, std::move(product));
  }
  return true;
}

// Each piece of the weight adds to what those before it left.
bool linear_input_gradient_kernel(const Node& node, Kernel& kernel) {
  const Tensor& weight = node.inputs[1];
  const Tensor& y = node.outputs[0];
  if (!is_repacked(weight) || weight.size(0) == 0) return false;
  const Tensor x = kernel.dense(node.inputs[0]);
  const Tensor earlier = kernel.dense(node.inputs[2]);
  for (const MatrixPiece& piece : pieces_of(weight, kernel.properties())) {
    Dispatch product("input_gradient", 256);
    piece.bind(product, 0);
    kernel.add(product.constant("MATRICES", 1)
                   .constant("HALF_TILE", 0)
                   .tensor("x", piece.share_of(x))
                   .tensor("earlier", piece.first > 0 ? y : earlier)
                   .tensor("y", y)
                   .number("x_step", x.size(1))
                   .number("tokens", y.size(0))
                   .number("held", piece.rows)
                   .groups(divide_up(y.size(0), product_tile) * divide_up(y.size(1), product_tile)));
  }
  return true;
}

}  // namespace treadle::webgpu
