#include "treadle/ops/architecture/gated_delta.h"

#include <algorithm>
#include <cmath>

#include "treadle/backends/cpu/architecture/state_slots.h"
#include "treadle/backends/cpu/routines.h"

namespace treadle::cpu {
namespace {

void scan_head(const Routines& routines, const GatedDelta& parts, HeadScan scan, const SequencePart& head) {
  const auto [key_heads, tiled, epsilon] = parts.attributes;
  const int64_t heads = parts.steps.size(1);
  const int64_t key_head = tiled ? head.part % key_heads : head.part / (heads / key_heads);
  scan.queries += key_head * scan.key_width;
  scan.keys += (key_heads + key_head) * scan.key_width;
  scan.values += 2 * key_heads * scan.key_width + head.part * scan.value_width;
  scan.unit_epsilon = unit_epsilon;

  const float bias = data<float>(parts.step_bias)[head.part];
  const float rate = std::exp(data<float>(parts.log_rates)[head.part]);
  for (int64_t token = 0; token < scan.states.tokens; ++token) {
    const int64_t at = (head.first_token + token) * heads + head.part;
    scan.steps[token] = {.decay = decay_of(-rate * softplus(data<float>(parts.steps)[at] + bias)),
                         .strength = 1 / (1 + std::exp(-data<float>(parts.strengths)[at]))};
  }
  routines.scan_delta(scan);

  const float* gate = data<float>(parts.gate) + head.first_token * scan.out_stride + head.part * scan.value_width;
  for (int64_t token = 0; token < scan.states.tokens; ++token) {
    float* out = scan.out + token * scan.out_stride;
    routines.normalize(out, data<float>(parts.norm_weight), nullptr, scan.value_width, epsilon, false, out);
    routines.activate(Activation::silu, gate + token * scan.out_stride, out, scan.value_width, out);
  }
}

}  // namespace

bool gated_delta_kernel(const Node& node, Kernel& kernel) {
  if (!std::ranges::all_of(node.inputs, is_dense)) return false;
  add_head_scans(node, kernel,
                 [parts = GatedDelta::of(node), &routines = kernel.routines()](
                     const HeadScan& scan, const SequencePart& head) { scan_head(routines, parts, scan, head); });
  return true;
}

}  // namespace treadle::cpu
