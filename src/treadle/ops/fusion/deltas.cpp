#include "treadle/ops/fusion/deltas.h"

#include <algorithm>

#include "treadle/ops/architecture/causal_convolution.h"
#include "treadle/ops/architecture/convolved_delta.h"
#include "treadle/ops/fusion/step_context.h"
#include "treadle/ops/fusion/step_index.h"

namespace treadle {
namespace {

bool is_plain_filter(const Convolution& convolution) {
  return convolution.silu && !convolution.bias.defined() && !convolution.input_gate.defined() &&
         !convolution.output_gate.defined();
}

bool share_slots(const Recurrence& a, const Recurrence& b) {
  return same_view(a.slots.starts, b.slots.starts) && same_view(a.slots.sources, b.slots.sources) &&
         same_view(a.slots.destinations, b.slots.destinations) && a.states.size(0) == b.states.size(0);
}

}  // namespace

void fuse_deltas(std::vector<Step>& steps, std::span<const Tensor> kept, Backend& backend) {
  const StepIndex index(steps, kept);
  for (size_t at = 0; at < steps.size(); ++at) {
    const Node* convolution = index.node_at(at, "causal_convolution");
    const Node* scan = index.node_at(at + 1, "gated_delta");
    if (convolution == nullptr || scan == nullptr || !is_plain_filter(Convolution::of(*convolution))) continue;
    const Recurrence filtered = Recurrence::of(*convolution);
    const Recurrence scanned = Recurrence::of(*scan);
    if (!index.consumes(scanned.x, convolution->outputs[0]) || !share_slots(filtered, scanned)) continue;
    ConvolvedDelta parts = {.recurrence = {filtered.x, scanned.states, scanned.slots},
                            .delta = GatedDelta::of(*scan),
                            .filter = Convolution::of(*convolution).weight,
                            .windows = filtered.states};
    const auto& [starts, sources, destinations] = scanned.slots;
    parts.settled = are_settled({scanned.states, starts, sources, destinations, parts.filter, parts.windows,
                                 parts.delta.step_bias, parts.delta.log_rates, parts.delta.norm_weight},
                                std::span(steps).first(at));
    // The first product loads its own weights meanwhile.
    parts.next_weight = first_matrix(std::span(steps).subspan(std::min(at + 3, steps.size())));
    join_steps(steps, at, at + 1, parts.node(), backend);
  }
}

}  // namespace treadle
