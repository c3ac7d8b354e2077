#include "treadle/backends/cuda/elementwise/activation.cuh"
#include "treadle/backends/cuda/strided.cuh"

namespace treadle::cuda {
namespace {

struct ActivationWork {
  __device__ void operator()(int64_t i) const { y[i] = activate(function, x[i]) * (up != nullptr ? up[i] : 1); }

  Activation function;
  const float* x;
  const float* up;
  float* y;
};

}  // namespace

bool activation_kernel(const Node& node, Kernel& kernel) {
  if (!is_dense(node.inputs[0]) || !is_dense(node.inputs[1])) return false;
  kernel.add_launch([node](const Stream& stream) {
    launch_values(stream, node.outputs[0].count(),
                  ActivationWork{node.get<Activation>(), data<float>(node.inputs[0]), data<float>(node.inputs[1]),
                                 data<float>(node.outputs[0])});
  });
  return true;
}

}  // namespace treadle::cuda
