#include "treadle/backends/cuda/strided.cuh"
#include "treadle/ops/elementwise/unary.h"

namespace treadle::cuda {
namespace {

__device__ float apply(Unary function, float x) {
  switch (function) {
    case Unary::exp: return expf(x);
    case Unary::log: return logf(x);
    case Unary::sqrt: return sqrtf(x);
    case Unary::tanh: return tanhf(x);
    case Unary::erf: return erff(x);
    case Unary::sin: return sinf(x);
    case Unary::cos: return cosf(x);
  }
  return 0;
}

struct UnaryWork {
  __device__ void operator()(int64_t i) const { y[i] = apply(function, x[i]); }

  Unary function;
  Values<const float> x;
  float* y;
};

}  // namespace

bool unary_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  kernel.add_launch([node](const Stream& stream) {
    const Tensor& y = node.outputs[0];
    launch_values(stream, y.count(), UnaryWork{node.get<Unary>(), {node.inputs[0], y.shape()}, data<float>(y)});
  });
  return true;
}

}  // namespace treadle::cuda
