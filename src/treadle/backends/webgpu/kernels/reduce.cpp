#include "treadle/backends/webgpu/kernels/reduce.h"

#include <algorithm>

namespace treadle::webgpu {
namespace {

int threads_for(int64_t length) { return length > 1024 ? 256 : 64; }

}  // namespace

int64_t lanes_for(int64_t length, int64_t most) {
  return std::min(most, static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length / 16))));
}

bool reduce_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  // A reduced dimension of 1 is put last, so that the other dimensions keep the result's order.
  const Tensor& source = node.inputs[0];
  const int axis = source.axis(node.get<int>());
  const Tensor x = source.unsqueeze(source.rank()).transpose(axis, -1);
  const Tensor& y = node.outputs[0];
  const int threads = threads_for(x.size(-1));
  const int64_t lanes = lanes_for(x.size(-1), threads);
  kernel.add(Dispatch("reduce", threads)
                 .constant("SUMS", node.op->name == "sum")
                 .tensor("x", x, "u32")
                 .tensor("y", y, "u32")
                 .number("integers", x.dtype() == DType::i32)
                 .number("gives_index", node.op->name == "argmax")
                 .number("lanes", lanes)
                 .lines({x})
                 .threads(y.count() * lanes));
  return true;
}

bool cumsum_kernel(const Node& node, Kernel& kernel) {
  const Tensor& x = node.inputs[0];
  if (!is_plain(node)) return false;
  if (x.count() == 0) return true;
  kernel.add(Dispatch("cumsum", threads_for(x.size(-1)))
                 .tensor("x", x, "u32")
                 .tensor("y", node.outputs[0], "u32")
                 .number("integers", x.dtype() == DType::i32)
                 .lines({x})
                 .groups(x.count() / x.size(-1)));
  return true;
}

void add_norm(Kernel& kernel, const Tensor& x, const Tensor& weight, const Tensor& bias,
              const NormAttributes& attributes, const Tensor& y) {
  if (x.count() == 0) return;
  kernel.add(Dispatch("norm", threads_for(x.size(-1)))
                 .tensor("x", x)
                 .tensor("weight", kernel.dense(weight))
                 .tensor("bias", kernel.dense(bias))
                 .tensor("y", y)
                 .real("epsilon", attributes.epsilon)
                 .number("centered", attributes.centered)
                 .lines({x})
                 .groups(x.count() / x.size(-1)));
}

bool norm_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  add_norm(kernel, node.inputs[0], node.inputs[1], node.inputs[2], node.get<NormAttributes>(), node.outputs[0]);
  return true;
}

}  // namespace treadle::webgpu
