#include "treadle/ops/architecture/causal_convolution.h"

#include <algorithm>

#include "treadle/backends/cpu/architecture/state_slots.h"
#include "treadle/backends/cpu/routines.h"

namespace treadle::cpu {

bool causal_convolution_kernel(const Node& node, Kernel& kernel) {
  const Convolution convolution = Convolution::of(node);
  const int64_t channels = convolution.weight.size(0);
  const int64_t taps = convolution.weight.size(1);
  if (!std::ranges::all_of(node.inputs, is_dense) || taps > most_taps) return false;
  const StateParts blocks = {.count = (channels + block_channels - 1) / block_channels,
                             .stride = block_channels,
                             .cost = 2 * taps * block_channels};
  add_sequence_parts(node, kernel, blocks, [=, &routines = kernel.routines()](const SequencePart& block) {
    const int64_t channel = block.part * block_channels;
    const int64_t at = block.first_token * channels + channel;
    const auto from = [](const Tensor& tensor, int64_t offset) {
      return tensor.defined() ? data<float>(tensor) + offset : nullptr;
    };
    routines.convolve({.states = block.states,
                       .channels = static_cast<int>(std::min<int64_t>(block_channels, channels - channel)),
                       .taps = static_cast<int>(taps),
                       .stride = channels,
                       .weight = from(convolution.weight, channel * taps),
                       .bias = from(convolution.bias, channel),
                       .x = from(node.inputs[0], at),
                       .input_gate = from(convolution.input_gate, at),
                       .output_gate = from(convolution.output_gate, at),
                       .silu = convolution.silu,
                       .out = from(node.outputs[0], at)});
  });
  return true;
}

}  // namespace treadle::cpu
