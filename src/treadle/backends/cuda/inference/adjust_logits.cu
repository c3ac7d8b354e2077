#include "treadle/backends/cuda/strided.cuh"

namespace treadle::cuda {
namespace {

struct CopyLogits {
  __device__ void operator()(int64_t i) const { result[i] = logits[i]; }

  Values<const float> logits;
  float* result;
};

struct AdjustEntry {
  __device__ void operator()(int64_t i) const {
    if (ids[i] < 0 || ids[i] >= vocabulary) return;
    const float repetition = penalties[i / entries * 3];
    const float frequency = penalties[i / entries * 3 + 1];
    const float presence = penalties[i / entries * 3 + 2];
    float& logit = result[i / entries * vocabulary + ids[i]];
    float x = logit + biases[i];
    if (prompt_counts[i] > 0 || output_counts[i] > 0) x = x < 0 ? x * repetition : x / repetition;
    if (output_counts[i] > 0) x -= static_cast<float>(output_counts[i]) * frequency + presence;
    logit = x;
  }

  const int32_t* ids;
  const float* biases;
  const int32_t* prompt_counts;
  const int32_t* output_counts;
  const float* penalties;
  int64_t entries;
  int64_t vocabulary;
  float* result;
};

}  // namespace

bool adjust_logits_kernel(const Node& node, Kernel& kernel) {
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    if (!is_dense(node.inputs[i])) return false;
  }
  kernel.add_launch([in = node.inputs, y = node.outputs[0]](const Stream& stream) {
    launch_values(stream, y.count(), CopyLogits{{in[0], y.shape()}, data<float>(y)});
    launch_values(stream, in[1].count(),
                  AdjustEntry{data<int32_t>(in[1]), data<float>(in[2]), data<int32_t>(in[3]), data<int32_t>(in[4]),
                              data<float>(in[5]), in[1].size(1), y.size(1), data<float>(y)});
  });
  return true;
}

}  // namespace treadle::cuda
