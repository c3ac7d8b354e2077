#include "treadle/ops/architecture/selective_scan.h"

#include <algorithm>
#include <cmath>

#include "treadle/backends/cpu/architecture/state_slots.h"
#include "treadle/backends/cpu/routines.h"

namespace treadle::cpu {
namespace {

void scan_head(const Routines& routines, const SelectiveScan& parts, HeadScan scan, const SequencePart& head) {
  const SelectiveScanAttributes& attributes = parts.attributes;
  const int64_t heads = parts.steps.size(1);
  const int64_t group = head.part / (heads / attributes.groups);
  scan.values += head.part * scan.value_width;
  scan.keys += scan.out_stride + group * scan.key_width;
  scan.queries += scan.out_stride + (attributes.groups + group) * scan.key_width;

  const float* steps = data<float>(parts.steps) + head.first_token * heads + head.part;
  const float bias = data<float>(parts.step_bias)[head.part];
  const float rate = std::exp(data<float>(parts.log_rates)[head.part]);
  for (int64_t token = 0; token < scan.states.tokens; ++token) {
    const float step = std::clamp(softplus(steps[token * heads] + bias), attributes.least_step, attributes.most_step);
    scan.steps[token] = {.decay = decay_of(-rate * step), .strength = step};
  }
  routines.scan_selective(scan);

  const float skip = data<float>(parts.skip)[head.part];
  const float* gate = data<float>(parts.gate) + head.first_token * scan.out_stride + head.part * scan.value_width;
  for (int64_t token = 0; token < scan.states.tokens; ++token) {
    float* out = scan.out + token * scan.out_stride;
    const float* value = scan.values + token * scan.stride;
    for (int i = 0; i < scan.value_width; ++i) out[i] += skip * value[i];
    routines.activate(Activation::silu, gate + token * scan.out_stride, out, scan.value_width, out);
  }
}

}  // namespace

bool selective_scan_kernel(const Node& node, Kernel& kernel) {
  if (!std::ranges::all_of(node.inputs, is_dense)) return false;
  add_head_scans(node, kernel,
                 [parts = SelectiveScan::of(node), &routines = kernel.routines()](
                     const HeadScan& scan, const SequencePart& head) { scan_head(routines, parts, scan, head); });
  return true;
}

}  // namespace treadle::cpu
