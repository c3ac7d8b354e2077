#include "treadle/ops/architecture/gated_delta.h"

#include "treadle/backends/cuda/architecture/state_slots.h"

namespace treadle::cuda {

bool gated_delta_kernel(const Node& node, Kernel& kernel) {
  const GatedDelta parts = GatedDelta::of(node);
  return add_scan(node, kernel, parts.attributes.key_heads, [parts, x = node.inputs[0]](ScanArguments& scan) {
    const int keys = scan.key_heads * scan.key_width;
    scan.delta = true;
    scan.tiled = parts.attributes.tiled;
    scan.queries = data<float>(x);
    scan.keys = scan.queries + keys;
    scan.values = scan.keys + keys;
    scan.steps = data<float>(parts.steps);
    scan.step_bias = data<float>(parts.step_bias);
    scan.log_rates = data<float>(parts.log_rates);
    scan.gate = data<float>(parts.gate);
    scan.strengths = data<float>(parts.strengths);
    scan.norm_weight = data<float>(parts.norm_weight);
    scan.epsilon = parts.attributes.epsilon;
    scan.unit_epsilon = unit_epsilon;
  });
}

}  // namespace treadle::cuda
