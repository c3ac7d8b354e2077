// The ops "gated_delta" and "convolved_delta".
#include <algorithm>

#include "treadle/backends/cuda/architecture/state_slots.h"
#include "treadle/ops/architecture/convolved_delta.h"

namespace treadle::cuda {
namespace {

void describe(const GatedDelta& parts, const Tensor& x, ScanArguments& scan) {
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
}

/// More would hold up the scan and the product after it.
int bytes_to_prefetch(const Tensor& weight, const Properties& properties) {
  return weight.defined() ? static_cast<int>(std::min<int64_t>(weight.bytes(), properties.l2_bytes / 12)) : 0;
}

}  // namespace

bool gated_delta_kernel(const Node& node, Kernel& kernel) {
  const GatedDelta parts = GatedDelta::of(node);
  return add_scan(node, kernel, parts.attributes.key_heads,
                  [parts, x = node.inputs[0]](ScanArguments& scan) { describe(parts, x, scan); });
}

bool convolved_delta_kernel(const Node& node, Kernel& kernel) {
  const ConvolvedDelta parts = ConvolvedDelta::of(node);
  const ScanArguments sizes = scan_sizes(node, parts.delta.attributes.key_heads);
  const auto operands = std::span(node.inputs).first(node.inputs.size() - 1);  // all but the next weight
  if (!std::ranges::all_of(operands, is_dense) || parts.recurrence.states.offset() % 16 != 0 ||
      sizes.table.tokens != sizes.table.sequences || sizes.table.tokens == 0 ||
      parts.filter.size(1) != convolved_taps || !can_convolve_and_scan(sizes.key_width, sizes.value_width)) {
    return false;
  }
  const Tensor arrivals = kernel.make_counters(int64_t{sizes.table.sequences} * sizes.key_heads);
  kernel.add_launch([=, table = slot_table(node, kernel), out = node.outputs[0]](const Stream& stream) {
    ConvolvedDeltaArguments arguments = {.convolution = {.table = table(),
                                                         .channels = sizes.stride,
                                                         .x = data<float>(parts.recurrence.x),
                                                         .weight = data<float>(parts.filter)},
                                         .scan = sizes,
                                         .settled = parts.settled,
                                         .arrivals = data<unsigned>(arrivals),
                                         .next_weight = data<char>(parts.next_weight),
                                         .next_bytes = bytes_to_prefetch(parts.next_weight, stream.properties)};
    arguments.convolution.table.states = data<float>(parts.windows);
    arguments.convolution.table.slot_stride = parts.windows.count() / parts.windows.size(0);
    arguments.scan.table = table();
    arguments.scan.out = data<float>(out);
    describe(parts.delta, parts.recurrence.x, arguments.scan);
    launch_convolved_delta(arguments, stream);
  });
  return true;
}

}  // namespace treadle::cuda
