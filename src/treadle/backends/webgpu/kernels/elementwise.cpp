#include "treadle/backends/webgpu/kernels/reduce.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"

namespace treadle::webgpu {
namespace {

/// A thread for each `values` of the output, with a walk over the inputs.
bool add_map(const Node& node, Kernel& kernel, Dispatch& dispatch, int64_t values = 1) {
  if (!is_plain(node)) return false;
  const Tensor& y = node.outputs[0];
  std::vector<Shape> strides;
  for (const Tensor& x : node.inputs) {
    if (x.defined()) strides.push_back(x.broadcast_to(y.shape()).strides());
  }
  kernel.add(dispatch.walk(y.shape(), strides).threads(divide_up(y.count(), values)));
  return true;
}

}  // namespace

bool unary_kernel(const Node& node, Kernel& kernel) {
  return add_map(node, kernel,
                 Dispatch("unary")
                     .constant("FUNCTION", static_cast<int>(node.get<Unary>()))
                     .tensor("x", node.inputs[0])
                     .tensor("y", node.outputs[0]));
}

void add_activation(Kernel& kernel, const Tensor& x, Activation function, const Tensor& up, const Tensor& y) {
  add_map({.inputs = {x, up}, .outputs = {y}}, kernel,
          Dispatch("activation")
              .number("activation", static_cast<int>(function))
              .tensor("x", x)
              .tensor("up", up)
              .tensor("y", y));
}

bool activation_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  add_activation(kernel, node.inputs[0], node.get<Activation>(), node.inputs[1], node.outputs[0]);
  return true;
}

bool acceptance_probabilities_kernel(const Node& node, Kernel& kernel) {
  return add_map(node, kernel,
                 Dispatch("acceptance_probabilities")
                     .tensor("drafted", node.inputs[0])
                     .tensor("wanted", node.inputs[1])
                     .tensor("chances", node.outputs[0])
                     .tensor("residual", node.outputs[1]));
}

bool binary_kernel(const Node& node, Kernel& kernel) {
  const Tensor& a = node.inputs[0];
  const Tensor& b = node.inputs[1];
  const Tensor& y = node.outputs[0];
  const int operation = static_cast<int>(node.get<Binary>());
  if (y.dtype() == DType::boolean) {
    Dispatch compare("compare");
    compare.number("operation", operation - static_cast<int>(Binary::equal))
        .number("integers", a.dtype() != DType::f32)
        .number("bytes", block_bytes(a.dtype()));
    return add_map(node, kernel, compare.bytes("a", a).bytes("b", b).bytes("y", y), 4);
  }
  Dispatch binary("binary");
  binary.constant("INTEGERS", a.dtype() == DType::i32)
      .number("operation", operation)
      .fault("by_zero", "The integer {0} is divided by zero.");
  return add_map(node, kernel, binary.tensor("a", a).tensor("b", b).tensor("y", y));
}

bool where_kernel(const Node& node, Kernel& kernel) {
  return add_map(node, kernel,
                 Dispatch("where")
                     .bytes("condition", node.inputs[0])
                     .tensor("a", node.inputs[1], "u32")
                     .tensor("b", node.inputs[2], "u32")
                     .tensor("y", node.outputs[0], "u32"));
}

}  // namespace treadle::webgpu
