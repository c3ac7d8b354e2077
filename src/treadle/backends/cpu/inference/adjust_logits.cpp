#include <algorithm>

#include "treadle/backends/cpu/kernel.h"

namespace treadle::cpu {
namespace {

void adjust_row(const Node& node, int64_t row) {
  const Tensor& logits = node.inputs[0];
  const int64_t vocabulary = logits.size(1);
  const int64_t entries = node.inputs[1].size(1);
  const int32_t* ids = data<int32_t>(node.inputs[1]) + row * entries;
  const float* biases = data<float>(node.inputs[2]) + row * entries;
  const int32_t* prompt_counts = data<int32_t>(node.inputs[3]) + row * entries;
  const int32_t* output_counts = data<int32_t>(node.inputs[4]) + row * entries;
  const float* penalties = data<float>(node.inputs[5]) + row * 3;
  const float repetition = penalties[0];
  const float frequency = penalties[1];
  const float presence = penalties[2];

  float* result = data<float>(node.outputs[0]) + row * vocabulary;
  std::copy_n(data<float>(logits) + row * logits.strides()[0], vocabulary, result);
  for (int64_t i = 0; i < entries; ++i) {
    if (ids[i] < 0 || ids[i] >= vocabulary) continue;
    float x = result[ids[i]] + biases[i];
    if (prompt_counts[i] > 0 || output_counts[i] > 0) x = x < 0 ? x * repetition : x / repetition;
    if (output_counts[i] > 0) x -= static_cast<float>(output_counts[i]) * frequency + presence;
    result[ids[i]] = x;
  }
}

}  // namespace

bool adjust_logits_kernel(const Node& node, Kernel& kernel) {
  const Tensor& logits = node.inputs[0];
  if (logits.strides()[1] != 1 || !std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_dense)) return false;
  kernel.add_loop(logits.size(0), logits.size(1), [node](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) adjust_row(node, row);
  });
  return true;
}

}  // namespace treadle::cpu
