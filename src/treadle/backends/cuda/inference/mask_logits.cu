#include "treadle/backends/cuda/strided.cuh"
#include "treadle/ops/inference/mask_logits.h"

namespace treadle::cuda {
namespace {

struct Masking {
  __device__ void operator()(int64_t i) const {
    const int64_t row = i / logits.length;
    const int64_t id = i - row * logits.length;
    y[i] = (masks[row][id / 32] >> id % 32 & 1) != 0 ? logits[row][id] : masked_logit;
  }

  Lines<const float> logits;
  Lines<const uint32_t> masks;
  float* y;
};

}  // namespace

bool mask_logits_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  kernel.add_launch([in = node.inputs, y = node.outputs[0]](const Stream& stream) {
    launch_values(stream, y.count(), Masking{Lines<const float>(in[0]), Lines<const uint32_t>(in[1]), data<float>(y)});
  });
  return true;
}

}  // namespace treadle::cuda
