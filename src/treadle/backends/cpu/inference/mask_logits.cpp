#include "treadle/ops/inference/mask_logits.h"

#include <algorithm>
#include <bit>

#include "treadle/backends/cpu/kernel.h"

namespace treadle::cpu {
namespace {

void mask_row(const Node& node, int64_t row) {
  const int64_t vocabulary = node.inputs[0].size(1);
  const float* logits = data<float>(node.inputs[0]) + row * node.inputs[0].strides()[0];
  const uint32_t* mask = data<uint32_t>(node.inputs[1]) + row * node.inputs[1].size(1);
  float* result = data<float>(node.outputs[0]) + row * vocabulary;
  std::copy_n(logits, vocabulary, result);
  for (int64_t first = 0; first < vocabulary; first += 32) {
    const int64_t count = std::min<int64_t>(32, vocabulary - first);
    const uint32_t word = mask[first / 32];
    if (word == 0) {
      std::fill_n(result + first, count, masked_logit);
      continue;
    }
    for (uint32_t banned = ~word; std::countr_zero(banned) < count; banned &= banned - 1) {
      result[first + std::countr_zero(banned)] = masked_logit;
    }
  }
}

}  // namespace

bool mask_logits_kernel(const Node& node, Kernel& kernel) {
  const Tensor& logits = node.inputs[0];
  if (logits.strides()[1] != 1 || !is_dense(node.inputs[1])) return false;
  kernel.add_loop(logits.size(0), logits.size(1), [node](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) mask_row(node, row);
  });
  return true;
}

}  // namespace treadle::cpu
