// The ops "expert_mlp" and "grouped_linear".
#include <algorithm>

#include "treadle/backends/cpu/architecture/grouped_projection.h"

namespace treadle::cpu {

bool grouped_linear_kernel(const Node& node, Kernel& kernel) {
  const Tensor& x = node.inputs[0];
  const Tensor& choices = node.inputs[1];
  const StackedLinear stack = {node.inputs[2], node.inputs[3]};
  if (!is_dense(x) || !is_dense(choices) || !can_multiply(stack, kernel.routines())) return false;
  if (choices.count() == 0) return true;
  const Grouping grouping(node, kernel, choices, node.get<int64_t>());
  const Tensor sorted = add_grouped_projection(node, kernel, grouping, {.x = x, .stacks = {stack}});
  grouping.add_gathering(kernel, sorted, {}, {}, node.outputs[0]);
  return true;
}

bool expert_mlp_kernel(const Node& node, Kernel& kernel) {
  const auto [x, routes, residual, layers] = ExpertMlp::of(node);
  const auto fits = [&](const StackedLinear& stack) { return can_multiply(stack, kernel.routines()); };
  if (!std::ranges::all_of(std::array{x, routes.experts, routes.weights, residual}, is_dense) ||
      !std::ranges::all_of(std::array{layers.gate, layers.up, layers.down}, fits) || routes.experts.size(1) == 0) {
    return false;
  }
  if (x.size(0) == 0) return true;
  const Grouping grouping(node, kernel, routes.experts, layers.attributes.count);
  const Tensor hidden = add_grouped_projection(
      node, kernel, grouping, {.x = x, .stacks = {layers.gate, layers.up}, .gating = layers.attributes});
  const Tensor each =
      add_grouped_projection(node, kernel, grouping, {.x = hidden, .sorted = true, .stacks = {layers.down}});
  grouping.add_gathering(kernel, each, routes.weights, residual, node.outputs[0]);
  return true;
}

}  // namespace treadle::cpu
