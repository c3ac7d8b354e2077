#include "treadle/ops/architecture/selective_scan.h"

#include "treadle/backends/cuda/architecture/state_slots.h"

namespace treadle::cuda {

bool selective_scan_kernel(const Node& node, Kernel& kernel) {
  const SelectiveScan parts = SelectiveScan::of(node);
  return add_scan(node, kernel, parts.attributes.groups, [parts, x = node.inputs[0]](ScanArguments& scan) {
    scan.values = data<float>(x);
    scan.keys = scan.values + parts.gate.size(1);
    scan.queries = scan.keys + parts.attributes.groups * scan.key_width;
    scan.steps = data<float>(parts.steps);
    scan.step_bias = data<float>(parts.step_bias);
    scan.log_rates = data<float>(parts.log_rates);
    scan.gate = data<float>(parts.gate);
    scan.skip = data<float>(parts.skip);
    scan.least_step = parts.attributes.least_step;
    scan.most_step = parts.attributes.most_step;
  });
}

}  // namespace treadle::cuda
