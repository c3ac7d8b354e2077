#include "treadle/ops/architecture/causal_convolution.h"

#include <algorithm>

#include "treadle/backends/cuda/architecture/state_slots.h"

namespace treadle::cuda {

bool causal_convolution_kernel(const Node& node, Kernel& kernel) {
  const Convolution parts = Convolution::of(node);
  if (!std::ranges::all_of(node.inputs, is_dense) || parts.weight.size(1) > most_taps) return false;
  if (node.inputs[0].size(0) == 0) return true;
  kernel.add_launch(
      [parts, table = slot_table(node, kernel), x = node.inputs[0], out = node.outputs[0]](const Stream& stream) {
        launch_convolution({.table = table(),
                            .channels = static_cast<int>(parts.weight.size(0)),
                            .taps = static_cast<int>(parts.weight.size(1)),
                            .silu = parts.silu,
                            .x = data<float>(x),
                            .weight = data<float>(parts.weight),
                            .bias = data<float>(parts.bias),
                            .input_gate = data<float>(parts.input_gate),
                            .output_gate = data<float>(parts.output_gate),
                            .out = data<float>(out)},
                           stream);
      });
  return true;
}

}  // namespace treadle::cuda
