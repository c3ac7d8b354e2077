#include "treadle/ops/architecture/convolved_delta.h"

#include "treadle/ops/architecture/causal_convolution.h"
#include "treadle/ops/checks.h"

namespace treadle {
namespace {

enum Input { filter_input = 11, windows_input, next_input };

struct Attributes {
  GatedDeltaAttributes delta;
  bool settled;
};

Node delta_of(const Node& node) {
  return gated_delta_node({node.inputs.begin(), node.inputs.begin() + filter_input}, node.get<Attributes>().delta);
}

std::vector<TensorSpec> infer(const Node& node) {
  const Shape result = delta_of(node).outputs[0].shape();
  const int64_t channels = node.inputs[0].size(1);
  const Tensor windows = input(node, windows_input, "windows").is(DType::f32).has_rank(3).is_contiguous();
  input(node, windows_input, "windows").has_shape({node.inputs[1].size(0), windows.size(1), channels});
  input(node, filter_input, "filter").is(DType::f32).has_shape({channels, windows.size(1) + 1});
  return {{result}};
}

std::vector<Tensor> expand(const Node& node) {
  const ConvolvedDelta parts = ConvolvedDelta::of(node);
  const auto& [x, states, slots] = parts.recurrence;
  const Tensor filtered = causal_convolution(x, {.weight = parts.filter, .silu = true}, parts.windows, slots);
  return {gated_delta(filtered, parts.delta, states, slots)};
}

// Each sequence reads and writes one window.
Cost cost(const Node& node) {
  const Tensor& windows = node.inputs[windows_input];
  const int64_t window_bytes = windows.bytes() / windows.size(0);
  Cost total = cost_of(delta_of(node));
  total.bytes += static_cast<double>(node.inputs[filter_input].bytes() + 2 * node.inputs[3].size(0) * window_bytes);
  return total;
}

const Op& convolved_delta_op = register_op(
    {.name = "convolved_delta", .infer = infer, .expand = expand, .cost = cost, .writes = {1, windows_input}});

}  // namespace

ConvolvedDelta ConvolvedDelta::of(const Node& node) {
  return {.recurrence = Recurrence::of(node),
          .delta = GatedDelta::of(delta_of(node)),
          .filter = node.inputs[filter_input],
          .windows = node.inputs[windows_input],
          .settled = node.get<Attributes>().settled,
          .next_weight = node.inputs[next_input]};
}

Node ConvolvedDelta::node() const {
  const auto& [x, states, slots] = recurrence;
  return make_node(convolved_delta_op,
                   {x, states, slots.starts, slots.sources, slots.destinations, delta.steps, delta.step_bias,
                    delta.log_rates, delta.strengths, delta.gate, delta.norm_weight, filter, windows, next_weight},
                   Attributes{delta.attributes, settled});
}

}  // namespace treadle
