#include "treadle/backends/cuda/strided.cuh"

namespace treadle::cuda {
namespace {

/// f32 and i32 alike are moved as words.
struct Choice {
  __device__ void operator()(int64_t i) const { y[i] = condition[i] != 0 ? a[i] : b[i]; }

  Values<const uint8_t> condition;
  Values<const uint32_t> a;
  Values<const uint32_t> b;
  uint32_t* y;
};

}  // namespace

bool where_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  kernel.add_launch([in = node.inputs, y = node.outputs[0]](const Stream& stream) {
    launch_values(stream, y.count(),
                  Choice{{in[0], y.shape()}, {in[1], y.shape()}, {in[2], y.shape()}, data<uint32_t>(y)});
  });
  return true;
}

}  // namespace treadle::cuda
