#include "treadle/backends/cuda/strided.cuh"
#include "treadle/ops/reduce/norm.h"

namespace treadle::cuda {
namespace {

struct Normalization {
  __device__ void operator()(int64_t line) const {
    const float* values = x[line].first;
    const auto width = static_cast<unsigned>(x.length);
    float mean = 0;
    if (attributes.centered) {
      for (unsigned i = threadIdx.x; i < width; i += blockDim.x) mean += values[i];
      mean = block_reduce(mean, Add()) / static_cast<float>(width);
    }
    float squares = 0;
#pragma unroll 4
    for (unsigned i = threadIdx.x; i < width; i += blockDim.x) squares += (values[i] - mean) * (values[i] - mean);
    const float scale = 1 / sqrtf(block_reduce(squares, Add()) / static_cast<float>(width) + attributes.epsilon);
#pragma unroll 4
    for (unsigned i = threadIdx.x; i < width; i += blockDim.x) {
      y[line * width + i] = (values[i] - mean) * scale * weight[i] + (bias != nullptr ? bias[i] : 0);
    }
  }

  NormAttributes attributes;
  Lines<const float> x;
  const float* weight;
  const float* bias;
  float* y;
};

}  // namespace

bool norm_kernel(const Node& node, Kernel& kernel) {
  const Tensor& x = node.inputs[0];
  if (!is_plain(node) || (x.strides().back() != 1 && x.size(-1) > 1)) return false;
  if (!is_dense(node.inputs[1]) || !is_dense(node.inputs[2])) return false;
  kernel.add_launch([node, x](const Stream& stream) {
    launch_lines(stream, line_count(x), x.size(-1),
                 Normalization{node.get<NormAttributes>(), Lines<const float>(x), data<float>(node.inputs[1]),
                               data<float>(node.inputs[2]), data<float>(node.outputs[0])});
  });
  return true;
}

}  // namespace treadle::cuda
